"""Reads the Range header of a request."""

import re

ONE_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")


def requested_range(header: str, size: int) -> range | None:
    """Return the offsets that the header asks for. They are empty if they are all past the end.

    Return None for anything but one valid range, which RFC 9110 lets a server ignore.
    """
    match = ONE_RANGE.fullmatch(header)
    first, last = match.groups() if match else ("", "")
    if not first:
        return range(max(0, size - int(last)), size) if last else None
    if last and int(last) < int(first):
        return None
    return range(int(first), min(size, int(last) + 1) if last else size)
