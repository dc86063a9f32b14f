"""What a job learns from the archives of earlier ones."""

import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from warcio.archiveiterator import ArchiveIterator

from crawlplatform.archive import index
from crawlplatform.archive.earlier_pages import EarlierPages
from crawlplatform.archive.folder import Folder
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.records import ArchivedResponse, ReplayData, payload_digest
from crawlplatform.archive.revisits import read_whole
from crawlplatform.archive.writer import ArchiveWriter
from crawlplatform.protocol import EarlierArchives

OLD, NEW = "20270101-000000-a", "20270111-000000-b"


def response(key, body=b"body", unchanged_jobs=0):
    replay = ReplayData(key=key, variant="", run="1", unchanged_jobs=unchanged_jobs)
    url, headers = f"http://shop.test/{key}", [("Etag", '"1"')]
    return ArchivedResponse(url, replay, 200, headers, body, digest=payload_digest(body))


def write(root, folder, *responses, is_killed=False):
    writer = ArchiveWriter(Folder(root), folder, 1, threading.Event())
    for each in responses:
        writer.add(each)
        writer.flush()
    writer.flush(last=not is_killed)


def earlier(root, *folders, oldest=datetime(2026, 1, 1, tzinfo=UTC)):
    archives = EarlierArchives(folders=folders, oldest_body=oldest, spread=timedelta(days=10))
    return EarlierPages(Folder(root), archives, lambda: None)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_revisit_is_standard_and_leads_later_jobs_straight_to_the_body(tmp_path, is_killed):
    write(tmp_path, OLD, response("a", b"other"), again := response("b"), is_killed=is_killed)
    [page] = earlier(tmp_path, OLD).find("b")
    again.replay.body_at = page.body_at
    write(tmp_path, NEW, replace(again, body=b"", body_date=page.body_date))

    [later] = earlier(tmp_path, NEW).find("b")
    assert (later.body_at, later.body_date) == (page.record_at, page.body_date)
    assert read_whole(Folder(tmp_path), later.record_at).body == b"body"
    with next((tmp_path / NEW).glob("*.warc.gz")).open("rb") as file:
        [headers] = [record.rec_headers for record in ArchiveIterator(file)]
    assert headers["WARC-Type"] == "revisit"
    assert headers["WARC-Profile"].endswith("1.1/revisit/identical-payload-digest")
    assert (headers["WARC-Refers-To-Date"], headers["WARC-Payload-Digest"]) == (
        again.date,
        page.digest,
    )


def test_an_index_says_what_its_volume_does_and_a_damaged_one_costs_only_savings(tmp_path):
    write(tmp_path, OLD, *map(response, "abc"))
    stored, volume = sorted((tmp_path / OLD).iterdir())
    derived = index.derive(f"{OLD}/{volume.name}", volume.read_bytes())
    assert list(index.decode(stored.read_bytes())) == list(derived)

    stored.write_bytes(stored.read_bytes()[:20])

    assert earlier(tmp_path, OLD).find("a") == []


def test_the_newest_job_that_has_a_page_counts_unless_it_got_two_answers(tmp_path):
    write(tmp_path, OLD, *map(response, "abc"))
    write(tmp_path, NEW, response("b", b"newer"), response("c", b"euros"), response("c", b"pounds"))
    pages = earlier(tmp_path, NEW, OLD)

    assert [
        pages.to_revalidate(RequestIdentity(key, ""), 14).body_at.file.split("/")[0] for key in "ab"
    ] == [OLD, NEW]
    assert pages.to_revalidate(RequestIdentity("c", ""), 14) is None


@pytest.mark.parametrize(
    ("unchanged_jobs", "low", "high"), [(6, 0, 0), (10, 40, 75), (13, 100, 100)]
)
def test_pages_take_turns_at_their_full_fetch(tmp_path, unchanged_jobs, low, high):
    keys = [f"k{number}" for number in range(100)]
    write(tmp_path, OLD, *(response(key, unchanged_jobs=unchanged_jobs) for key in keys))
    pages = earlier(tmp_path, OLD)

    assert (
        low
        <= sum(pages.to_revalidate(RequestIdentity(key, ""), 14) is None for key in keys)
        <= high
    )


def test_bodies_take_turns_at_being_stored_again_as_they_age(tmp_path):
    write(tmp_path, OLD, *map(response, keys := [f"k{number}" for number in range(100)]))

    def shared(**days):
        pages = earlier(tmp_path, OLD, oldest=datetime(2027, 1, 1, tzinfo=UTC) + timedelta(**days))
        return sum(pages.may_refer_to(pages.find(key)[0]) for key in keys)

    assert shared(days=-10) == 100 > shared(days=-5) > 0 == shared(seconds=1)
