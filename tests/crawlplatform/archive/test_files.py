"""Writing and reading a job's files, in a folder and on a real S3 server."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from botocore import UNSIGNED
from botocore.config import Config
from hypothesis import given
from hypothesis import strategies as st
from warcio.archiveiterator import ArchiveIterator

from crawlplatform.archive import bucket, filenames, healthcheck, records, writer
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.reader import ArchiveReader
from crawlplatform.archive.records import ArchivedResponse, ReplayData
from crawlplatform.archive.storage import open_storage
from crawlplatform.errors import InvalidError, NotFoundError
from tests.support.waiting import until


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.servers)])
def storage(request, tmp_path):
    on_s3 = request.param == "s3"
    return open_storage(request.getfixturevalue("minio").new_bucket() if on_s3 else str(tmp_path))


def archived(key, body="", status=200, run="1"):
    replay = ReplayData(key=key, variant="", run=run)
    return ArchivedResponse(f"http://shop.test/{key}", replay, status, [], body.encode())


def write(storage, *responses, attempt=1):
    archive = writer.ArchiveWriter(storage, "job", attempt, threading.Event())
    for each in responses:
        archive.add(each)
        archive.flush()
    return archive


def bodies(storage, keys):
    reader = ArchiveReader(storage, "job")
    places = (reader.find(RequestIdentity(key, "")) for key in keys)
    return [place and reader.read(place).body.decode() for place in places]


def test_flushed_records_are_readable_and_the_last_flush_merges_the_files(storage):
    archive = write(storage, archived("a", "1"), archived("b", "2"))
    assert bodies(storage, "abc") == ["1", "2", None]

    archive.flush(last=True)

    assert bodies(storage, "abc") == ["1", "2", None]
    _, name = sorted(storage.sizes("job"))  # its index, and the volume
    found = ArchiveIterator(io.BytesIO(storage.read(f"job/{name}")), check_digests="raise")
    assert [each.content_stream().read() for each in found] == [b"1", b"2"]


def test_a_crash_between_merging_and_deleting_parts_duplicates_nothing(storage, monkeypatch):
    monkeypatch.setattr(writer, "MAX_PARTS", 2)
    monkeypatch.setattr(storage, "delete", lambda names: None)

    write(storage, *(archived("a", str(number)) for number in range(4)))

    assert len(storage.sizes("job")) > len(filenames.readable(storage.sizes("job")))
    assert bodies(storage, "aaaaa") == [*"01233"]


def test_two_new_tokens_never_share_one_response(storage):
    write(storage, archived("a", "1"))
    reader = ArchiveReader(storage, "job")

    found = [reader.find(RequestIdentity("a", token)) for token in ("new", "other", "new")]

    assert list(map(bool, found)) == [True, False, True]


def test_a_later_attempt_wins_unless_it_got_only_server_errors(storage):
    write(storage, archived("a", "old"), archived("b", "good"))
    write(storage, archived("a", "new", run="2"), archived("b", "busy", 503, run="2"), attempt=2)

    assert bodies(storage, "ab") == ["new", "good"]


def test_a_damaged_file_loses_only_its_own_pages(storage):
    write(storage, archived("a", "1"), archived("b", "2"))
    storage.write(f"job/{filenames.part_name(1, 1, 1)}", b"\x1f\x8b rubbish")

    assert bodies(storage, "ab") == [None, "2"]


def test_clearing_a_folder_leaves_other_folders_alone(storage):
    for name in ("job/a", "job2/a"):
        storage.write(name, b"x")

    storage.clear("job")

    assert storage.sizes("job2") == {"a": 1}
    with pytest.raises(NotFoundError):
        storage.read("job/a")


@pytest.mark.servers
def test_a_flush_retries_through_an_outage_and_reports_it(minio):
    archive = write(storage := open_storage(minio.new_bucket()))
    archive.add(archived("a", "1"))
    minio.kill()
    with ThreadPoolExecutor() as pool:
        flush = pool.submit(archive.flush)
        try:
            assert "cannot be used" in until(lambda: archive.outage)
        finally:
            minio.start()
        flush.result()

    assert (archive.outage, bodies(storage, "a")) == ("", ["1"])


@pytest.mark.servers
def test_a_wrong_secret_is_reported_without_being_shown(minio):
    problem = healthcheck.check_archive(minio.new_bucket().replace("secret", "hunter2"), "")

    assert "SignatureDoesNotMatch" in problem
    assert "hunter2" not in problem


@pytest.mark.servers
@pytest.mark.parametrize("allowed", ["GetObject", "ListBucket", "GetObject ListBucket"])
def test_a_bucket_must_allow_reading_and_listing_too(minio, monkeypatch, allowed):
    url = minio.new_bucket().replace(f"{minio.key}:{minio.secret}@", "")
    name = urlsplit(url).netloc
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": [f"s3:{action}" for action in f"PutObject DeleteObject {allowed}".split()],
        "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
    }
    policy = {"Version": "2012-10-17", "Statement": [statement]}
    minio.s3.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))
    # An anonymous client has only what the bucket's policy allows.
    monkeypatch.setattr(bucket, "CONFIG", bucket.CONFIG.merge(Config(signature_version=UNSIGNED)))

    problem = healthcheck.check_archive(url, "")

    assert problem.rpartition(": ")[2] == ("" if " " in allowed else "AccessDenied")
    assert "Contents" not in minio.s3.list_objects_v2(Bucket=name)


def test_a_different_folder_at_the_same_path_is_detected(tmp_path):
    mark = healthcheck.prepare(open_storage(str(tmp_path)))

    assert healthcheck.check_archive(str(tmp_path), mark) == ""
    assert [each.name for each in tmp_path.iterdir()] == [healthcheck.MARKER_FILE]
    assert "does not share" in healthcheck.check_archive(str(tmp_path), "another")


@pytest.mark.parametrize("url", ["archive", "gs://bucket", "s3://", "s3://k:hunter2@b?colour=red"])
def test_a_bad_url_is_rejected_without_being_quoted(url):
    with pytest.raises(InvalidError, match="CRAWL_ARCHIVE_URL must") as refusal:
        open_storage(url)

    assert "hunter2" not in str(refusal.value)


@given(st.binary(), st.integers(200, 599), st.text())
def test_any_body_round_trips_and_no_header_value_can_inject_a_line(body, status, value):
    sent = ArchivedResponse(
        "http://shop.test/", archived("a").replay, status, [("X-Odd", value)], body
    )

    read = records.decode(records.encode(sent))

    assert (read.body, read.status, read.replay) == (body, status, sent.replay)
    assert [name for name, _ in read.headers] == ["X-Odd", "Content-Length"]
