"""Items as they are stored."""

import json
from collections.abc import Iterable, Iterator, Sequence

MEDIA_TYPE = "application/x-ndjson"


def join(batches: Iterable[Sequence[str]]) -> Iterator[bytes]:
    return ("".join(f"{line}\n" for line in batch).encode() for batch in batches)


def stamp(lines: Sequence[str], **fields: str) -> list[str]:
    """Put fields before each item's own, without the cost of parsing it."""
    head = json.dumps(fields, separators=(",", ":")).removesuffix("}")
    return [head + _rest(line) for line in lines]


def _rest(line: str) -> str:
    if not line.startswith("{"):
        return f',"value":{line}}}'
    return "}" if line == "{}" else f",{line[1:]}"
