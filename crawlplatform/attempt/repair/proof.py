"""Has a child process find the replacements, and gathers evidence while the attempt uses them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from scrapy import Request
from scrapy.crawler import Crawler

from crawlplatform.attempt.context import AttemptContext
from crawlplatform.attempt.repair import search
from crawlplatform.attempt.repair.items import ItemDigests, page_id
from crawlplatform.attempt.repair.search import SearchRequest, SearchResult
from crawlplatform.attempt.replay_isolation import SKIPPED_PIPELINES
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.protocol import NOT_ARCHIVED, Launch, Outcome, Replacement
from crawlplatform.repair import agreement
from crawlplatform.repair.agreement import ItemDigest
from crawlplatform.repair.findings import MAX_FIELDS, Evidence, FieldEvidence, Findings

MAX_SEARCH_SECONDS = 420
# If a field is equal in fewer of the items, a second replay shows whether it is from the page.
MIN_EQUAL_SHARE = 0.7


class RepairProof:
    def __init__(
        self, launch: Launch, egg: Path, scheduler: SchedulerClient, on_progress: Callable[[], None]
    ) -> None:
        assert launch.repair is not None
        self._order, self._scheduler, self._on_progress = launch.repair, scheduler, on_progress
        self._request = SearchRequest(launch=launch, shadowed=launch.shadowed, egg=egg)
        self._found = SearchResult()
        self._missing = self._known_missing = 0

    def find_replacements(self) -> list[Replacement]:
        self._found = self._search(self._request)
        # Validated again, since only this process knows which secrets to mask.
        self._findings = Findings.model_validate(self._found.findings.model_dump())
        self._scheduler.send_findings(self._findings)  # in case the proof runs out of time
        return self._findings.replacements

    def watch(self, context: AttemptContext) -> None:
        key_fields, pages = self._order.key_fields, self._found.requested_pages
        keys = {item.key(key_fields) for item in self._found.items}

        def is_comparable(item: ItemDigest) -> bool:
            return item.key(key_fields) in keys if key_fields else item.page in pages

        is_whole = len(pages) < search.MAX_REPLAYED_PAGES
        self._items = ItemDigests(context.crawler, lambda item: is_whole or is_comparable(item))
        context.outcomes.listeners.append(self._count_missing)

    def send_evidence(self, crawler: Crawler) -> None:
        good, used = self._found.items, self._found.used_pages
        pairs = agreement.pair_items(good, self._items.kept, self._order.key_fields)
        fields = agreement.compare_fields(pairs, self._items.filled, used)
        evidence = Evidence(
            items=self._items.count,
            good_items=len(good),
            paired=len(pairs),
            held_out=sum(old.page not in used for old, _ in pairs),
            fields=self._stable(fields),
            missing_pages=self._missing,
            known_missing_pages=self._known_missing,
            skipped_pipelines=crawler.settings.getlist(SKIPPED_PIPELINES)[:MAX_FIELDS],
        )
        self._scheduler.send_findings(self._findings.model_copy(update={"evidence": evidence}))

    def _stable(self, fields: list[FieldEvidence]) -> list[FieldEvidence]:
        """Leave out the fields that do not come from the page, as a timestamp does not."""
        fields = [each for each in fields if each.name not in self._order.volatile]
        differ = any(
            each.overall.equal < MIN_EQUAL_SHARE * each.overall.compared for each in fields
        )
        if not (differ and self._findings.replacements):
            return fields
        again = self._search(self._request.model_copy(update={"only_items": True}))
        unstable = agreement.unstable_fields(self._found.items, again.items)
        return [each for each in fields if each.name not in unstable]

    def _count_missing(self, request: Request | None, _: Outcome, cause: str) -> None:
        if request and NOT_ARCHIVED in cause:
            self._missing += 1
            self._known_missing += page_id(request) in self._found.requested_pages

    def _search(self, request: SearchRequest) -> SearchResult:
        deadline = time.monotonic() + MAX_SEARCH_SECONDS
        env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch, "result.json")
            command = [sys.executable, "-P", "-m", search.__name__, str(result)]
            with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as child:
                assert child.stdin is not None
                with suppress(OSError), child.stdin:
                    child.stdin.write(request.model_dump_json().encode())
                while child.poll() is None and time.monotonic() < deadline:
                    self._on_progress()
                    time.sleep(0.1)
                is_late = child.poll() is None
                child.kill()
            if result.exists() and not is_late:
                return SearchResult.model_validate_json(result.read_bytes())
        how = f"took over {MAX_SEARCH_SECONDS // 60} minutes" if is_late else "crashed; see the log"
        return SearchResult(findings=Findings(error=f"the search {how}"))
