"""Reads the bytes of an HTTP/1 reply as tolerantly as Chromium does. Nothing here does I/O."""

TRUNCATED = "truncated"  # the flag of a response whose body ends too soon


class MalformedReplyError(ValueError):
    """A reply cannot be read as HTTP. The message says what is wrong with it."""
