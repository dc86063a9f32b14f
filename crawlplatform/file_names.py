"""The names under which a job's files are listed. A site may have chosen any part of one."""

import hashlib
import re

MAX_NAME_BYTES = 1024
MAX_PART_BYTES = 240  # file systems allow 255, and a download adds a suffix until it is done
# Control characters, marks that reverse text, lone surrogates, and what Windows forbids in a name.
UNSAFE_CHARACTER = re.compile(
    r'[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\\:*?"<>|]'
)
UNSAFE_ENDING = re.compile(r"[. ]\Z")  # this also covers "." and ".."
WINDOWS_DEVICE = re.compile(r"(?=(con|prn|aux|nul|com[0-9]|lpt[0-9]) *(\.|\Z)).", re.IGNORECASE)


def safe_name(path: str) -> str:
    """Turn a path with slashes into a relative one that stays inside any folder, on any system.

    Unsafe characters are percent-encoded. A name that is already safe is returned as it is.
    """
    parts = [_safe_part(part) for part in path.split("/") if part] or ["_"]
    name = "/".join(parts)
    return name if len(name.encode()) <= MAX_NAME_BYTES else f"{_digest(name)}/{parts[-1]}"


def require_safe_name(name: str) -> str:
    if name != safe_name(name):
        raise ValueError(f"{name[:80]!r} is not a safe name for a file")
    return name


def _safe_part(part: str) -> str:
    part = UNSAFE_ENDING.sub(_encode, UNSAFE_CHARACTER.sub(_encode, part))
    if device := WINDOWS_DEVICE.match(part):
        part = _encode(device) + part[1:]
    if len(data := part.encode()) > MAX_PART_BYTES:
        return f"{_digest(part)}-{data[-MAX_PART_BYTES // 2 :].decode(errors='ignore')}"
    return part


def _encode(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
