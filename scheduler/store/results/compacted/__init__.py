"""Stores each distinct item of a keyed series once. docs/architecture.md explains the tables."""
