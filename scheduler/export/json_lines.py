"""JSON lines, which is the form that items are stored in."""

import json
from collections.abc import Iterable, Iterator, Sequence

MEDIA_TYPE = "application/x-ndjson"


def join(batches: Iterable[Sequence[str]]) -> Iterator[bytes]:
    return ("\n".join([*batch, ""]).encode() for batch in batches)


def prepend_fields(lines: Sequence[str], **fields: str) -> list[str]:
    """Put fields before each item's own, without the cost of parsing the item."""
    head = json.dumps(fields, separators=(",", ":")).removesuffix("}")
    return [head + _after_new_fields(line) for line in lines]


def _after_new_fields(line: str) -> str:
    if not line.startswith("{"):
        return f',"value":{line}}}'
    return "}" if line == "{}" else f",{line[1:]}"
