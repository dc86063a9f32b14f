"""Runs spiders on a cluster, and reads their data."""

import secrets
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from os import PathLike, environ
from pathlib import Path
from typing import Any, Unpack

from crawlplatform import client as http
from crawlplatform.client import api
from crawlplatform.cluster_file import find_cluster
from crawlplatform.errors import InvalidError, UnavailableError
from crawlplatform.sdk import options, rows
from crawlplatform.sdk.calls import Calls
from crawlplatform.sdk.job import IncompleteDataWarning, Job, State
from crawlplatform.sdk.options import JobOptions, Key, Moment
from crawlplatform.sdk.rows import Change, ChangeKind, Row

FEED_POLL_SECONDS = 2
MAX_GAPS_SHOWN = 5


class Client:
    """A connection to a cluster, which threads may share.

    Without ``url``, it finds the cluster as crawlctl does: in ``folder`` or CRAWL_DIR, by CRAWL_URL
    and CRAWL_TOKEN, or in the nearest .crawl here or above. A call that gets no answer within
    ``timeout`` seconds goes to the next scheduler. While none answers, it is repeated for
    ``retry_for`` seconds, and then raises UnavailableError.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        folder: str | PathLike[str] | None = None,
        timeout: float = 30,
        retry_for: float = 60,
    ) -> None:
        if url is None:
            folder = folder or environ.get("CRAWL_DIR")
            access = find_cluster(Path(folder) if folder else None, token, option="folder=")
            urls, token = access.urls, token or access.token
        elif folder is not None:
            raise InvalidError("give either url or folder")
        else:
            urls = http.parse_urls(url if isinstance(url, str) else ",".join(url), name="url")
            if not (token := token or environ.get("CRAWL_TOKEN", "").strip()):
                raise InvalidError("url needs a token; pass token=, or set CRAWL_TOKEN")
        self._calls = Calls(http.Client(urls, token, timeout=timeout), retry_for)

    def __repr__(self) -> str:
        return f"<Client of {', '.join(self._calls.http.urls)}>"

    def run(
        self,
        spider: str,
        *,
        project: str = "crawlplatform",
        args: Mapping[str, str | int | float] | None = None,
        job_id: str | None = None,
        **spec: Unpack[JobOptions],
    ) -> Job:
        """Submit a job, and return at once. A ``job_id`` that exists returns that job."""
        # With an id, a repeat on another scheduler cannot create a second job.
        named = {"id": job_id or secrets.token_hex(8), "project": project, "spider": spider}
        body = options.as_json({**named, "args": args or {}, **spec})
        return self._submitted(
            self._calls.repeat(lambda: self._calls.http.call("POST", api("jobs"), body))
        )

    def run_schedule(self, name: str) -> Job:
        """Run a schedule now. This raises ConflictError if it has an active job."""
        if any(char in name for char in "*?[,"):
            raise InvalidError(f"run_schedule takes one schedule's name, and {name!r} is a glob")
        self._calls.get(api("whoami"))  # finds a live scheduler, since the call is made only once
        path = api("schedules", name, "run")
        return self._submitted(self._calls.http.call("POST", path, once=True))

    def job(self, job_id: str) -> Job:
        return Job(self._calls, self._calls.get(api("jobs", job_id)))

    def jobs(
        self,
        *,
        schedule: str | None = None,
        project: str | None = None,
        spider: str | None = None,
        state: State | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> Iterator[Job]:
        """Yield jobs, newest first. ``schedule`` may be a glob."""
        query = {"schedule": schedule, "project": project, "spider": spider, "state": state}
        query |= options.time_range(since, until)
        while True:
            page = self._calls.get(api("jobs"), **query)
            yield from (Job(self._calls, each) for each in page["results"])
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    def latest(
        self,
        schedules: str | Sequence[str] = "*",
        *,
        where: str | Sequence[str] = (),
        strict: bool = False,
    ) -> Iterator[Row]:
        """Stream the schedules' current items, each with ``_schedule`` and ``_as_of``.

        If a schedule's data is absent, partial or out of date, this gives an
        IncompleteDataWarning or, with ``strict``, raises ConflictError.
        """
        query = {"schedules": _glob(schedules), "where": where}
        gaps = self._calls.get(api("latest", "summary"), **query)["warnings"]
        if gaps and not strict:
            more = [f"There are {len(gaps):,} such warnings."] if gaps[MAX_GAPS_SHOWN:] else []
            warnings.warn(" ".join(gaps[:MAX_GAPS_SHOWN] + more), IncompleteDataWarning, 2)
        return map(rows.with_times, self._calls.objects(api("latest"), {**query, "strict": strict}))

    def changes(
        self, schedules: str | Sequence[str], kinds: ChangeKind | Sequence[ChangeKind] = ()
    ) -> Iterator[Change]:
        """Stream a row for each field that changed in each schedule's newest good job."""
        lines = self._comparison(schedules, "changes", {"change": kinds})
        return chain.from_iterable(map(rows.of_change, lines))

    def history(
        self,
        schedules: str | Sequence[str],
        key: Key,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> Iterator[Row]:
        """Stream one item as it was in each good job, oldest first."""
        query = {"key": options.key_values(key), **options.time_range(since, until)}
        return map(rows.of_history, self._comparison(schedules, "history", query))

    def feed(
        self, schedule: str, *, cursor: str | None = None, follow: bool = False
    ) -> Iterator[Row]:
        """Yield every item of the schedule's good jobs once. Pass a row's ``_cursor`` to resume.

        With ``follow`` it waits for more, through any outage, and never ends.
        """
        while True:
            try:
                page = self._calls.get(api("schedules", schedule, "feed"), cursor=cursor)
                entries, cursor = page["results"], page["next"]
            except UnavailableError:
                if not follow:
                    raise
                entries = []
            yield from map(rows.of_entry, entries)
            if not entries:
                if not follow:
                    return
                time.sleep(FEED_POLL_SECONDS)

    def _submitted(self, data: dict[str, Any]) -> Job:
        for warning in data.get("warnings", []):
            warnings.warn(warning, stacklevel=3)
        return Job(self._calls, data)

    def _comparison(
        self, schedules: str | Sequence[str], what: str, query: Mapping[str, object]
    ) -> Iterator[dict[str, Any]]:
        def warn_of_gaps(headers: Mapping[str, str]) -> None:
            if gaps := headers.get("Crawl-Gaps"):
                message = f"These schedules cannot be compared, and are left out: {gaps}."
                warnings.warn(message, IncompleteDataWarning, stacklevel=4)

        self._calls.get(api("whoami"))  # leaves a frozen scheduler sooner than the download would
        path = api("schedules", _glob(schedules), what)
        return self._calls.objects(path, query, on_headers=warn_of_gaps)


def _glob(schedules: str | Sequence[str]) -> str:
    """A list of one name still ends in a comma, so that its rows have the columns of any list."""
    return schedules if isinstance(schedules, str) else ",".join(schedules) + ","
