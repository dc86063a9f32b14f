"""Short ids for requests and units of work, which come out the same in every process."""

import base64
import hashlib

LENGTH = 14  # 83 bits, and the longest string that Redis stores in 16 bytes


def short_id(*parts: object) -> str:
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=12).digest()
    return base64.b64encode(digest, b"_0")[:LENGTH].decode()
