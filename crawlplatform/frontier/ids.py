"""Ids for requests and units, the same in every process."""

import hashlib


def short_id(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()
