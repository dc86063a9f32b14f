"""Alerts, and the outbox from which they are delivered."""
