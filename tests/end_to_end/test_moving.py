"""One installation through its life: a second machine, restarts, a backup and a bigger database."""

import json
import os
import signal

import pytest

from tests.support.cluster import BIN, Service, run
from tests.support.installation import connect, read_cluster_file, up
from tests.support.ports import spare_port
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


def contents(api):
    jobs = api.all("/api/jobs")
    paths = ("/api/schedules", "/api/projects/testbed/secrets", "/api/schedules/kept/feed")
    return jobs, [(api.items(j["id"]), api.log(j["id"])) for j in jobs], list(map(api.all, paths))


def test_no_data_is_lost_as_an_installation_grows_restarts_and_moves(
    tmp_path, env, site, postgresql
):
    def crawlctl(*words, cwd=tmp_path, **more):
        return run("crawlctl", *words, env=env | more, cwd=cwd)

    service, api = up(tmp_path, env, "--listen", "127.0.0.5"), connect(tmp_path)
    api.limit("*", rate="1000/s")
    api.deploy("testbed")
    api.call("PUT", "/api/projects/testbed/secrets/PIN", {"value": "hunter2"})

    # A node at another address joins with the printed command, and shares a frontier in Redis.
    printed = crawlctl("nodes", "add", "far").stdout.strip().replace("0.0.0.0", "127.0.0.6")
    assert printed.startswith("CRAWL_URL=http://127.0.0.5:")
    command = ["env", *printed.split(), "--label", "far", "--port", str(spare_port())]
    (elsewhere := tmp_path / "elsewhere").mkdir()
    far = Service("far", command, env | {"PATH": f"{BIN}:{env['PATH']}"}, elsewhere)
    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.chain(4, gate_at=2)}}
    spec |= {"labels": ["far"], "resume": True, "archive": True, "secrets": ["PIN"], "retries": 0}
    api.call("PUT", "/api/schedules/kept", spec | {"cron": "0 0 29 2 *"})
    job_id = api.call("POST", "/api/schedules/kept/run")["id"]
    api.running(job_id, items=2)
    assert api.node("far")["url"].startswith("http://127.0.0.6:")

    # The scheduler and then the node are restarted under the job.
    [scheduler] = [p for p in read_cluster_file(tmp_path)["processes"] if p["role"] == "scheduler"]
    os.kill(scheduler["pid"], signal.SIGTERM)
    until(lambda: scheduler not in read_cluster_file(tmp_path)["processes"] and api.is_healthy())
    far.stop()
    site.opened.set()
    far.start()
    job = api.wait(job_id)
    assert (job["complete"], api.titles(job_id)) == (True, [*"0123"])
    far.stop()

    # It is backed up as it runs, and can be copied only once it has stopped.
    original, target = contents(api), {"CRAWL_DATABASE_URL": postgresql.new_database()}
    assert crawlctl("backup", "saved.zip").returncode == 0
    assert (tmp_path / "saved.zip").stat().st_mode & 0o777 == 0o600
    assert "is not empty" in crawlctl("restore", "saved.zip").stderr
    service.stop()
    assert json.loads(crawlctl("db", "copy", "--json", **target).stdout)["rows"]["items"] == 4
    (restored := tmp_path / "restored").mkdir()
    assert crawlctl("restore", "../saved.zip", cwd=restored).returncode == 0

    for folder, more in ((tmp_path, target), (restored, {})):
        service, api = up(folder, env | more), connect(folder)
        assert contents(api) == original
        assert [each["name"] for each in api.all("/api/nodes")] == ["far", "node-1"]
        assert api.all(f"/api/jobs/{job_id}/archive")
        assert api.call("POST", "/api/schedules/kept/run")["state"] == "queued"
        service.stop()
