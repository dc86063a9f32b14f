"""Turns stored items into files, a batch at a time."""
