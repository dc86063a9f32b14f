"""Measurements. They use the tests' real servers, and time what the tests do not."""
