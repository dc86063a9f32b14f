"""The names of a job's archive files.

S3 cannot append, and a kill in mid-append would leave a broken file. So each flush is a small,
complete file, a *part*. A series of parts is later merged into one *volume*, and then deleted.

    attempt 2, volume 1, part 7:  000002-00001.007.warc.gz
    the volume that replaces it:  000002-00001.warc.gz
"""

from collections.abc import Iterable

SUFFIX = ".warc.gz"


def volume_name(attempt: int, volume: int) -> str:
    return f"{attempt:06}-{volume:05}{SUFFIX}"


def part_name(attempt: int, volume: int, part: int) -> str:
    return f"{attempt:06}-{volume:05}.{part:03}{SUFFIX}"


def readable(names: Iterable[str]) -> list[str]:
    """Sort the WARC files, skipping any parts that a crash left behind after their merge."""
    files = {name for name in names if name.endswith(SUFFIX)}
    merged = {name for name in files if name != _volume_of(name) and _volume_of(name) in files}
    return sorted(files - merged)


def _volume_of(name: str) -> str:
    return name.partition(".")[0] + SUFFIX
