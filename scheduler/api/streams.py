"""Replies that are sent as they are read from the database."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from fastapi.responses import StreamingResponse

from scheduler.export import json_lines

# Scraped text must stay text, whatever a browser thinks it looks like.
NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}


def stream_lines(batches: Iterable[Sequence[str]]) -> StreamingResponse:
    pieces = json_lines.join(batches)
    return StreamingResponse(pieces, media_type=json_lines.MEDIA_TYPE, headers=NO_SNIFFING)


def stream_objects(batches: Iterable[Sequence[Any]]) -> StreamingResponse:
    return stream_lines([json.dumps(each) for each in batch] for batch in batches)
