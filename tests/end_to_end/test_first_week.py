"""Secrets, webhooks, feeds, and reproducing a job locally."""

import base64
import gzip
import hmac
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from crawlplatform.errors import ForbiddenError, InvalidError
from demo.catalogue import PRODUCTS
from demo.shop import Shop
from scheduler.local.eggs import built_in_egg
from tests.support.cluster import BIN, Cluster, clean_environment, owned_by, run
from tests.support.eggs import PROJECTS, unzipped, zipped
from tests.support.sites import Reply, page
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

NEVER = {"cron": "0 0 29 2 *"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_REDIS_URL=redis.url) as cluster:
        cluster.with_node_and_projects("node-1")
        yield cluster


@pytest.fixture
def shop():
    with Shop(0) as shop:
        shop.open()
        yield shop
        shop.shutdown()


def assert_not_leaked(cluster, redis, word, *jobs):
    paths = [f"/api/jobs/{job['id']}{part}" for job in jobs for part in ("", "/log", "/failures")]
    paths += [f"/api/projects/{job['project']}/secrets" for job in jobs]
    assert [path for path in paths if word in cluster.api.send("GET", path).data] == []
    files = filter(Path.is_file, [*cluster.folder.rglob("*"), *redis.folder.rglob("*")])
    stored = {each: each.read_bytes() for each in files}
    stored |= {each: gzip.decompress(data) for each, data in stored.items() if each.suffix == ".gz"}
    assert {".db", ".gz", ".log"} <= {each.suffix for each in stored}
    assert [each for each, data in stored.items() if word in data] == []


def test_workers_log_in_with_a_secret_that_is_never_shown_or_stored(cluster, api, redis, shop):
    shop.trade.password = "c0rrect hørse"
    cluster.crawlctl("secrets", "set", "SHOP_PASSWORD", stdin=f"{shop.trade.password}\r\n")
    api.call("POST", "/api/domains/127.0.0.1/pause")
    spec = {"project": "crawlplatform", "args": {"url": shop.url}, "secrets": ["SHOP_PASSWORD"]}

    job_id = api.submit("trade", workers=2, archive=True, **spec)

    api.wait(job_id, lambda job: job["message"].startswith("2 of 2") and "paused" in job["message"])
    listed = [each.as_dict(["cmdline", "environ"]) for each in owned_by(cluster.owner)]
    api.call("POST", "/api/domains/127.0.0.1/resume")
    job = api.wait(job_id)
    assert sorted(item["sku"] for item in api.items(job_id)) == [each.sku for each in PRODUCTS]
    assert (job["complete"], len(shop.trade.sessions)) == (True, 2)
    assert "c0rrect" not in str(listed)
    assert_not_leaked(cluster, redis, b"c0rrect", job)


def test_a_leaked_secret_is_masked_and_only_named_ones_are_given(cluster, api, redis, site):
    for name in ("PIN", "OTHER"):
        api.call("PUT", f"/api/projects/testbed/secrets/{name}", {"value": "hunter2 'é\"&"})
    site.pages["/at-hunter2%20%27%C3%A9%22%26"] = page("found")

    job = api.finish("leaks_secret", args={"url": site.url}, secrets=["PIN"], archive=True)

    assert api.items(job["id"]) == [{"others": False}]
    for words in ("logged b'***'", "written ***", "ValueError: raised ***"):
        assert words in api.log(job["id"])
    assert_not_leaked(cluster, redis, b"hunter2", job)


def test_a_secret_must_exist_and_only_an_admin_may_name_one(api):
    spec = {"project": "testbed", "spider": "leaks_secret", "secrets": ["MISSING"]}

    with pytest.raises(InvalidError, match="crawlctl secrets set MISSING --project testbed"):
        api.call("POST", "/api/jobs", spec)
    with pytest.raises(ForbiddenError, match="secrets: this needs an admin token"):
        api.with_token(api.new_token("submit")).call("POST", "/api/jobs", spec)


def test_a_release_with_an_older_runtime_is_listed_as_such(cluster, api):
    files = unzipped(built_in_egg())
    files["crawlplatform/__init__.py"] += b"__version__ = '0.0.9'"
    api.deploy("aged", zipped(files))

    listed = cluster.crawlctl("releases").stdout.splitlines()

    assert [line.split()[0] for line in listed if "0.0.9 (older)" in line] == ["aged"]
    assert [each["project"] for each in api.all("/api/projects") if each["has_older_runtime"]] == [
        "aged"
    ]


def test_a_webhook_is_signed_and_repeated_until_accepted_and_a_follower_runs(api, site, tmp_path):
    deliveries = []

    def hook():
        deliveries.append((site.current.headers, site.current.body))
        return Reply(status=500 if len(deliveries) == 1 else 204)

    site.pages["/hook"] = hook
    feeds = {
        f"{tmp_path}/%(crawl_job_id)s-%(crawl_attempt)s-%(crawl_planned_at)s.jl": {"format": "jl"}
    }
    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.chain(2)}}
    follower = {"after": "first", "on_finish": f"{site.url}/hook", "settings": {"FEEDS": feeds}}
    api.call(
        "POST", "/api/apply", {"schedules": {"first": spec | NEVER, "a-second": spec | follower}}
    )

    api.call("POST", "/api/schedules/first/run")

    until(lambda: len(deliveries) == 2)
    [job], (headers, body) = api.all("/api/jobs", schedule="a-second"), deliveries[1]
    event = json.loads(body)
    assert (body, headers["webhook-id"]) == (deliveries[0][1], event["id"])
    assert event == event | {name: job[name] for name in ("state", "reason", "planned_at", "items")}
    assert event["items_url"] == f"{api.urls[0]}/api/jobs/{job['id']}/items"
    key = api.call("POST", "/api/projects/testbed/webhook-key")["key"].removeprefix("whsec_")
    signed = f"{event['id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(base64.b64decode(key), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    until(lambda: api.all(f"/api/jobs/{job['id']}/webhooks")[0]["next_at"] is None)
    assert (tmp_path / f"{job['id']}-1-{job['planned_at'][:19].replace(':', '-')}Z.jl").exists()


def test_a_loader_that_is_killed_and_resumed_gets_every_item_once(cluster, api, site, tmp_path):
    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.chain(3)}}
    api.call("PUT", "/api/schedules/loaded", spec | NEVER | {"archive": True})
    first = api.wait(api.call("POST", "/api/schedules/loaded/run")["id"])
    file = tmp_path / "feed.jsonl"
    command = ["feed", "loaded", "-o", file]
    loader = subprocess.Popen([BIN / "crawlctl", *command, "--follow"], env=cluster.env)
    until(lambda: file.exists() and file.read_text().count("\n") == 3)
    loader.send_signal(signal.SIGKILL)
    loader.wait()
    os.truncate(file, file.stat().st_size - 20)  # as if killed in the middle of a line
    later = [api.wait(api.call("POST", "/api/schedules/loaded/run")["id"]), api.replay(first["id"])]

    assert cluster.crawlctl(*command).returncode == 0

    lines = list(map(json.loads, file.read_text().splitlines()))
    assert [(each["job"], each["item"]) for each in lines] == [
        (job["id"], item) for job in (first, *later) for item in api.items(job["id"])
    ]
    assert (lines[-1]["replay_of"], lines[-1]["as_of"]) == (first["id"], first["as_of"])


def test_repro_repeats_a_job_with_its_own_addons_and_crawl_tomls_rules(
    cluster, api, site, tmp_path
):
    site.pages["/?a=1&b=it's"] = page("Emma")
    api.deploy("bookshop")
    job = api.finish("books", project="bookshop", args={"url": f"{site.url}/?a=1&b=it's"})
    (tmp_path / "crawl.toml").write_text('[domains."127.0.0.1"]\nheaders = { X-Team = "ours" }')
    project = {"PYTHONPATH": PROJECTS / "bookshop", "SCRAPY_SETTINGS_MODULE": "bookshop.settings"}

    command = shlex.split(cluster.crawlctl("jobs", "repro", job["id"]).stdout)
    done = run(*command, "-O", "out.json", env=clean_environment(**project), cwd=tmp_path)

    assert json.loads((tmp_path / "out.json").read_text()) == api.items(job["id"]), done.stderr
    sent = site.hits[-1][1]
    assert (sent["User-Agent"], sent["X-Team"]) == ("bookshop-bot", "ours")


def test_scrapy_shell_honours_crawl_toml(site, tmp_path):
    site.pages["/"] = page("Home")
    (tmp_path / "crawl.toml").write_text('[domains."*"]\nheaders = { X-Team = "ours" }')
    env = clean_environment(SCRAPY_SETTINGS_MODULE="crawlplatform.settings")

    done = run("scrapy", "shell", f"{site.url}/", "-c", "response.status", env=env, cwd=tmp_path)

    assert done.stdout.strip() == "200", done.stderr
    assert site.headers_of("/")[0]["X-Team"] == "ours"
