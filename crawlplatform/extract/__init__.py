"""Pure functions from bytes to data."""
