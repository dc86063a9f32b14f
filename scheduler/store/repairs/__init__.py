"""Repairs: starting them, judging them, applying them and refilling the windows that were lost."""
