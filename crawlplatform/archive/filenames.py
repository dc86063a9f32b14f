"""The names of a job's archive files.

S3 cannot append, and a kill in mid-append would leave a broken file. So each flush is a small,
complete file, a *part*. A series of parts is later merged into one *volume*, and then deleted.

    attempt 2, volume 1, part 7:  000002-00001.007.warc.gz
    the volume that replaces it:  000002-00001.warc.gz
    the volume's index:           000002-00001.index.gz
"""

from collections.abc import Iterable
from datetime import UTC, datetime

SUFFIX = ".warc.gz"


def folder_name(job_id: str, created_at: datetime) -> str:
    """The name has the time, because users may reuse an id."""
    return f"{created_at:%Y%m%d-%H%M%S}-{job_id}"


def job_created_at(path: str) -> datetime:
    """Return the time in the name of a file's folder."""
    return datetime.fromisoformat(f"{path[:8]}T{path[9:15]}").replace(tzinfo=UTC)


def index_name(volume: str) -> str:
    return volume.removesuffix(SUFFIX) + ".index.gz"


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
