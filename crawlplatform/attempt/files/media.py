"""Takes the files of each files or images pipeline that has a local store."""

import os
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.defer import ensure_awaitable

from crawlplatform import scrapy_internals
from crawlplatform.attempt.files.delivery import FileDelivery
from crawlplatform.attempt.files.folders import OutputFolders, absolute
from crawlplatform.attempt.files.written import unwatched
from crawlplatform.protocol import FileProblem


def watch_media(crawler: Crawler, folders: OutputFolders, delivery: FileDelivery) -> None:
    for pipeline in scrapy_internals.local_media_pipelines(crawler):
        watcher = _PipelineWatcher(pipeline, folders, delivery)
        scrapy_internals.hook_media_pipeline(pipeline, watcher.look_up, watcher.persist)


class _PipelineWatcher:
    def __init__(self, pipeline: Any, folders: OutputFolders, delivery: FileDelivery) -> None:
        self._pipeline, self._delivery = pipeline, delivery
        self._store = absolute(pipeline.store.basedir)
        self._prefix = folders.relative(self._store) or Path(self._store.name)

    def persist(
        self, original: Callable[..., Any], path: object, buf: BytesIO, *args: Any, **kwargs: Any
    ) -> Any:
        with unwatched():
            result = original(path, buf, *args, **kwargs)
        content = buf.getvalue()
        self._delivery.add(self._name(path), BytesIO(content), len(content))
        return result

    async def look_up(
        self, original: Callable[..., Any], request: Request, info: Any, **item: Any
    ) -> Any:
        """Add a file that the store already has, since the job's item names it all the same."""
        found = await ensure_awaitable(original(request, info, **item))
        if isinstance(found, dict) and found.get("path"):
            self._add_stored(found["path"])
            for size in getattr(self._pipeline, "thumbs", ()):
                self._add_thumbnail(request, size, info, item)
        return found

    def _add_thumbnail(self, request: Request, size: str, info: Any, item: dict[str, Any]) -> None:
        try:
            path = self._pipeline.thumb_path(request, size, info=info, **item)
        except Exception:  # the project's own method may need the response, and there is none
            return
        if self._locate(path).exists():
            self._add_stored(path)

    def _add_stored(self, path: object) -> None:
        name, stored = self._name(path), self._locate(path)
        # With ".." in a name, a site could make any file on the node count as up to date.
        if not stored.is_relative_to(self._store) or _is_hidden(stored.relative_to(self._store)):
            self._delivery.add_without_content(name, 0, FileProblem.PRIVATE)
            return
        try:
            with stored.open("rb") as file:
                self._delivery.add(name, file, os.fstat(file.fileno()).st_size)
        except OSError:
            self._delivery.add_without_content(name, 0, FileProblem.UNREADABLE)

    def _locate(self, path: object) -> Path:
        return absolute(Path(self._store, *str(path).split("/")))

    def _name(self, path: object) -> str:
        return Path(self._prefix, *str(path).split("/")).as_posix()


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)
