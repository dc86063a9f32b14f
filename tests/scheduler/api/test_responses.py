import asyncio
from types import SimpleNamespace

import pytest

from crawlplatform.archive.folder import Folder
from crawlplatform.errors import NotFoundError
from scheduler.api import responses


def test_a_warc_file_is_read_and_sent_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(responses, "WARC_PART_BYTES", 4)
    storage = Folder(tmp_path)
    storage.write("job/1.warc.gz", b"0123456789")

    job = SimpleNamespace(folder="job", reuses_since=None)
    response = responses.stream_warc(storage, job, "1.warc.gz")

    async def parts():
        return [part async for part in response.body_iterator]

    assert asyncio.run(parts()) == [b"0123", b"4567", b"89"]
    assert response.headers["Content-Length"] == "10"
    with pytest.raises(NotFoundError, match=r"no file job/2\.warc\.gz"):
        responses.stream_warc(storage, job, "2.warc.gz")
