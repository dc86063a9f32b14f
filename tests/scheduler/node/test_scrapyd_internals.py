"""Contract tests: after an upgrade of scrapyd, a failure here names the assumption that broke."""

import json
from dataclasses import replace
from datetime import datetime

import pytest
from scrapyd import Config
from twisted.web.test.requesthelper import DummyRequest

from scheduler.node.endpoints import FORWARDED
from scheduler.node.scrapyd_internals import BaseLauncher, JobRecord, NodeConfig, Scrapyd


@pytest.fixture
def scrapyd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scrapy.cfg").write_text("[settings]\nstranger = stranger.settings\n")
    (tmp_path / "node").mkdir()
    config = NodeConfig(Config(), node_name="overridden")
    config.keep_files_in(tmp_path / "node")
    return Scrapyd(config)


@pytest.fixture
def launcher(scrapyd):
    launcher = BaseLauncher(scrapyd.app)
    launcher.setServiceParent(scrapyd.app)
    return launcher


def get(scrapyd, path):
    return scrapyd.root.children[path.encode()].render(DummyRequest([])).decode()


def test_scrapyd_reads_its_options_only_through_the_methods_that_we_override(
    scrapyd, launcher, tmp_path
):
    assert json.loads(get(scrapyd, "daemonstatus.json"))["node_name"] == "overridden"
    assert {path.name for path in tmp_path.iterdir()} == {"node", "scrapy.cfg"}
    assert "stranger" not in scrapyd.poller.queues


def test_a_folder_in_eggs_is_enough_for_a_project_to_have_a_queue(scrapyd):
    started = []
    scrapyd.poller.next().addCallback(started.append)

    scrapyd.enqueue("new", "spider", "job-1", "v1")

    assert started == [{"_project": "new", "_spider": "spider", "_job": "job-1", "_version": "v1"}]


@pytest.mark.parametrize("path", ["listjobs.json", "jobs"])
def test_scrapyd_needs_only_a_job_record_to_list_a_job(scrapyd, launcher, path):
    launcher.processes[0] = running = JobRecord("shop", "prices", "running-job", pid=4242)
    launcher.finished.add(replace(running, job="finished-job", end_time=datetime.now()))  # noqa: DTZ005

    listing = get(scrapyd, path)

    for text in ("running-job", "4242", "finished-job"):
        assert text in listing


def test_scrapyd_has_no_endpoint_that_the_node_has_not_considered(scrapyd):
    """A new one might act on this node alone, behind the scheduler's back."""
    endpoints = {name.decode() for name in scrapyd.root.children if name.endswith(b".json")}

    assert endpoints == {*FORWARDED, "schedule.json", "daemonstatus.json", "listjobs.json"}
