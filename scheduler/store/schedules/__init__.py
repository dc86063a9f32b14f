"""Schedules, their ticks and their health."""
