"""Finds the files that an attempt writes, and sends them to the scheduler, which archives them."""
