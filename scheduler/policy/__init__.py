"""Rules as pure functions, with time and randomness passed in."""
