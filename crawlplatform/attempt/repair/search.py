"""A child process that replays the last good job, and finds replacements for what has broken.

It reads a ``SearchRequest`` from standard input, and writes a ``SearchResult`` to the file that its
argument names. Twisted can run only one crawl in a process, and the parent needs its own.
"""

import json
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from pydantic import BaseModel
from scrapy.crawler import Crawler

from crawlplatform.addon import FINAL
from crawlplatform.archive.reader import ArchiveReader
from crawlplatform.attempt import crawling
from crawlplatform.attempt.arguments import SpiderArguments
from crawlplatform.attempt.repair.items import ItemDigests
from crawlplatform.attempt.repair.recording import QueryRecording
from crawlplatform.cluster.backend import open_backend
from crawlplatform.context import CrawlContext
from crawlplatform.errors import describe
from crawlplatform.job_limits import LIMITS
from crawlplatform.protocol import Launch, Replacement
from crawlplatform.repair.agreement import ItemDigest
from crawlplatform.repair.diffs import make_diff
from crawlplatform.repair.finder import BrokenQuery, find_broken
from crawlplatform.repair.findings import MAX_DIFF_LENGTH, MAX_SELECTORS, BrokenSelector, Findings
from crawlplatform.repair.interception import Replacements, query_of, replace_selectors
from crawlplatform.repair.sources import Sources
from crawlplatform.rules.config import CrawlConfig
from crawlplatform.truncation import truncate

MAX_REPLAYED_PAGES = 1000
MAX_REPLAY_SECONDS = 180
MAX_SAMPLE_LENGTH = 120


class SearchRequest(BaseModel):
    launch: Launch
    shadowed: dict[str, str | None]
    egg: Path
    only_items: bool = False


class SearchResult(BaseModel):
    findings: Findings = Findings()
    items: list[ItemDigest] = []
    requested_pages: set[str] = set()
    used_pages: set[str] = set()


def search(request: SearchRequest, scratch: Path) -> SearchResult:
    failed = request.launch.model_copy(update={"shadowed": request.shadowed})
    assert failed.repair is not None
    if not failed.repair.folders:
        return SearchResult(findings=Findings(error="the last good job's archive has expired"))
    assert failed.replay_from is not None
    storage = crawling.open_archive(failed)
    assert storage is not None
    process, crawler = crawling.create(good := _as_good_job(failed))
    config = CrawlConfig(failed.job_id, good.bot_name, good.rules, good.user_agents)
    CrawlContext(crawler, config, open_backend(None)).archive_storage = storage
    limits = {
        "CLOSESPIDER_PAGECOUNT": MAX_REPLAYED_PAGES,
        "CLOSESPIDER_TIMEOUT": MAX_REPLAY_SECONDS,
    }
    crawler.settings.setdict(limits, FINAL)
    arguments = SpiderArguments(crawler.spidercls, good.args).with_job_id(failed.job_id)
    arguments |= _task_arguments(crawler, failed.repair.tasks, scratch)
    folders = [] if request.only_items else [failed.replay_from, *failed.replay_also]
    items, recording = (
        ItemDigests(crawler),
        QueryRecording(crawler, ArchiveReader(storage, *folders)),
    )
    replace_selectors(request.egg, failed.repair.replacements, recording.observe)
    crawling.run(process, crawler, arguments)
    before, after = Replacements(failed.repair.replacements), Replacements(failed.replacements)
    broken = find_broken(pairs := recording.pairs(), before=before, after=after)
    findings = _findings(list(islice(broken, MAX_SELECTORS)), failed.replacements, request.egg)
    findings.pages, findings.unlike_pages = len(pairs), recording.unlike
    return SearchResult(
        findings=findings,
        items=items.kept,
        requested_pages=recording.requested,
        used_pages=recording.used,
    )


def _as_good_job(failed: Launch) -> Launch:
    """Describe a replay of the good job that needs neither the scheduler nor Redis."""
    assert failed.repair is not None
    first, *others = failed.repair.folders
    settings = {name: value for name, value in failed.settings.items() if name not in LIMITS}
    return failed.model_copy(
        update={
            # Only outside of a job does a spider take its tasks from a file.
            "job_id": "" if failed.repair.tasks else failed.job_id,
            "replay_from": first,
            "replay_also": others,
            "planned_at": failed.repair.planned_at,
            "settings": settings | {"LOG_LEVEL": "ERROR"},
            "on_frontier": False,
            "batch_size": 0,
        }
    )


def _task_arguments(crawler: Crawler, tasks: Sequence[object], scratch: Path) -> dict[str, str]:
    """Give a task spider its tasks as ``scrapy crawl`` would."""
    if not tasks:
        return {}
    (file := scratch / "tasks.jsonl").write_text("".join(f"{json.dumps(t)}\n" for t in tasks))
    crawler.settings.delete("CRAWL_HAS_WORKER", FINAL)
    return {"tasks": str(file)}


def _findings(broken: Sequence[BrokenQuery], in_use: Sequence[Replacement], egg: Path) -> Findings:
    """The project's source has none of the replacements in use, so the diff includes them."""
    found = {each.query for each in broken}
    inherited = [
        BrokenSelector(**each.model_dump(), is_inherited=True)
        for each in in_use
        if query_of(each) not in found
    ]
    selectors = [*inherited, *map(_selector, broken)][:MAX_SELECTORS]
    selectors.sort(key=lambda each: (each.file, each.line))
    diff, included = make_diff(Sources(egg), selectors)
    for selector, is_included in zip(selectors, included, strict=True):
        selector.is_in_diff = is_included and len(diff) <= MAX_DIFF_LENGTH
    return Findings(selectors=selectors, diff=diff if len(diff) <= MAX_DIFF_LENGTH else "")


def _selector(broken: BrokenQuery) -> BrokenSelector:
    query = broken.query
    return BrokenSelector(
        language=query.language,
        old=query.text,
        new=broken.new,
        file=query.file,
        line=query.line,
        why_not=broken.why_not,
        samples=[
            (truncate(old, MAX_SAMPLE_LENGTH), truncate(new, MAX_SAMPLE_LENGTH))
            for old, new in broken.samples
        ],
    )


def main(result: Path) -> None:
    try:
        found = search(SearchRequest.model_validate_json(sys.stdin.buffer.read()), result.parent)
    except Exception as error:
        result.write_bytes(_as_json(SearchResult(findings=Findings(error=describe(error)))))
        raise
    result.write_bytes(_as_json(found))


def _as_json(result: SearchResult) -> bytes:
    return result.model_dump_json().encode()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
