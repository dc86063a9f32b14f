import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from crawlplatform import Client
from crawlplatform.errors import InvalidError, NotFoundError
from crawlplatform.sdk.options import JobOptions, key_values, time_range
from scheduler.policy.specs import JobSpec


def test_run_takes_every_key_of_the_job_spec():
    assert {"project", "spider", "args", *JobOptions.__annotations__} == set(JobSpec.model_fields)


def test_a_key_is_sent_as_the_api_reads_it():
    assert key_values("P 1") == ["P 1"]
    assert key_values(("a", 7, True)) == ["a", "7", "true"]


def test_a_time_may_be_given_in_several_ways():
    def since(moment):
        return datetime.fromisoformat(time_range(moment, None)["since"])

    assert since("2027-01-31T10:00+01:00") == datetime(2027, 1, 31, 9, tzinfo=UTC)
    assert since(date(2027, 1, 31)) == datetime.fromisoformat("2027-01-31").astimezone()
    assert (since(timedelta(hours=36)) - datetime.now(UTC)).days == -2
    with pytest.raises(InvalidError, match="'yesterday' is not a time"):
        since("yesterday")


def test_the_cluster_is_found_as_crawlctl_finds_it(tmp_path, monkeypatch):
    for name in ("CRAWL_URL", "CRAWL_TOKEN", "CRAWL_DIR"):
        monkeypatch.delenv(name, raising=False)
    for name in (".crawl", "other"):
        (tmp_path / name).mkdir()
        entry = {"urls": [f"http://{name}"], "token": "secret", "public_urls": []}
        (tmp_path / name / "cluster.json").write_text(json.dumps(entry))
    monkeypatch.chdir(tmp_path / "other")

    assert repr(Client()) == "<Client of http://.crawl>"
    monkeypatch.setenv("CRAWL_URL", "http://a, http://b/")
    assert repr(Client(token="secret")) == "<Client of http://a, http://b>"
    with pytest.raises(InvalidError, match="url needs a token"):
        Client("http://c")
    with pytest.raises(NotFoundError, match="name its folder with folder="):
        Client(folder="nowhere")
    monkeypatch.setenv("CRAWL_DIR", str(tmp_path / "other"))
    assert repr(Client()) == "<Client of http://other>"


def test_importing_the_client_loads_no_large_library():
    code = "import sys; from crawlplatform import Client; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "crawlplatform.sdk.client" in loaded
    assert not {"scrapy", "twisted", "pydantic", "scheduler", "urllib3"} & set(loaded)
