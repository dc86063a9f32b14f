"""A released `crawlctl up` fills every table and stops. Today's version then opens the data."""

import base64
import hmac
import json
import re
import shutil
import tomllib
from contextlib import closing
from dataclasses import dataclass
from http.cookies import SimpleCookie
from urllib.parse import urlencode

import pytest
import sqlalchemy
from redis import Redis

from tests.release import records
from tests.release.processes import MixedCluster, Scheduler
from tests.release.versions import TODAY, output_of
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply, Site
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

PAGES = 6
TITLES = [str(number) for number in range(PAGES)]


class Shop(Site):
    """Pages to crawl, and a receiver of webhooks and alerts that refuses them at first."""

    def __init__(self):
        super().__init__()
        self.web(PAGES)
        self.accepts_posts = False
        self.posts = {"/webhook": [], "/alerts": []}
        for path, posts in self.posts.items():
            self.pages[path] = lambda posts=posts: self._receive(posts)

    def _receive(self, posts):
        if not self.accepts_posts:
            return Reply(status=503)
        posts.append((self.current.headers, self.current.body))
        return Reply()


@dataclass
class Handouts:
    """What the release gave to its users, who still hold it after the upgrade."""

    tokens: dict[str, str]
    login_cookie: str
    webhook_key: str
    archived_jobs: dict[str, list[str]]
    """The titles that each job found, by its id."""


@dataclass
class Upgrade:
    today: Scheduler
    shop: Shop
    handouts: Handouts
    before: dict
    after: dict
    once_compacted: dict


@pytest.fixture(scope="module")
def proxy():
    with Tinyproxy(1) as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "backup"])
def upgrade(request, release, redis, proxy, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    database, env = f"sqlite:///{folder}/.crawl/crawl.db", {}
    if request.param == "postgresql":
        database = env["CRAWL_DATABASE_URL"] = request.getfixturevalue("postgresql").new_database()
    redis.wipe()
    with (
        closing(Shop()) as shop,
        MixedCluster(
            folder,
            CRAWL_REDIS_URL=redis.url,
            CRAWL_ALERT_URLS=f"{shop.url}/alerts",
            CRAWL_ALLOW_NETWORKS="127.0.0.1",
            CRAWL_PAGE_IDLE="1s",
            **env,
        ) as cluster,
    ):
        old = cluster.up(release)
        handouts = fill(old, shop, redis, proxy)
        until(lambda: not empty_tables(database), f"rows in all of {empty_tables(database)}")
        before = records.read_everything(old)
        if request.param == "backup":
            old.crawlctl("backup", "crawl.zip", "--dir", ".crawl")
        old.stop()

        shop.accepts_posts = True
        if request.param == "backup":
            shutil.rmtree(folder / ".crawl")
            redis.wipe()
            output_of([TODAY.crawlctl, "restore", "crawl.zip", "--dir", "restored"], cwd=folder)
        today = cluster.up(TODAY, "restored" if request.param == "backup" else ".crawl")
        after = records.read_everything(today)
        if request.param == "backup":
            database = f"sqlite:///{folder}/restored/crawl.db"
        until(lambda: not has_keyed_rows(database), "the old jobs to be compacted", seconds=90)
        yield Upgrade(today, shop, handouts, before, after, records.read_everything(today))


def fill(old, shop, redis, proxy):
    records.configure(old, shop)
    tokens = {
        name: old.post("/api/tokens", name=name, role="read")["token"]
        for name in ("reader", "revoked")
    }
    old.send("DELETE", "/api/tokens/revoked")
    old.post("/api/proxies", text=proxy.line, rate="500/s")
    old.post("/crawl", url=f"{shop.url}/0")
    with Redis.from_url(redis.url) as client:
        client.rpush("listed:start_urls", json.dumps({"url": f"{shop.url}/1"}))
    archived = [
        old.submit("listed", archive=True),
        old.submit("lookup", args={"url": shop.url}, tasks=["2", "3"], archive=True),
        old.submit("site", project="crawlplatform", args={"url": f"{shop.url}/0"}, archive=True),
    ]
    old.post(f"/api/jobs/{old.submit('catalogue', labels=['nowhere'])}/cancel")
    records.run_schedules(old)
    archived.append(old.get("/api/schedules/prices/latest")["id"])
    old.crawlctl("feed", "prices", "-o", "feed.jsonl")
    return Handouts(
        tokens=tokens,
        login_cookie=log_in(old),
        webhook_key=old.post("/api/projects/shop/webhook-key")["key"],
        archived_jobs={job_id: old.titles(job_id) for job_id in archived},
    )


def log_in(scheduler):
    """Log in to the dashboard as a browser does, and return the Cookie header."""

    def cookies_of(reply):
        jar = SimpleCookie("; ".join(reply.headers.getlist("Set-Cookie")))
        return "; ".join(f"{name}={each.value}" for name, each in jar.items())

    page = scheduler.visit("GET", "/login")
    form = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.data.decode()))
    headers = {"Cookie": cookies_of(page), "Content-Type": "application/x-www-form-urlencoded"}
    body = urlencode(form | {"token": scheduler.token})
    return cookies_of(scheduler.visit("POST", "/login", headers=headers, body=body))


def connect(database):
    url = database.replace("postgresql:", "postgresql+psycopg:")
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect()


def has_keyed_rows(database):
    with connect(database) as connection:
        return connection.exec_driver_sql("SELECT count(items.key) FROM items").scalar() > 0


def empty_tables(database):
    with connect(database) as connection:
        names = sqlalchemy.inspect(connection).get_table_names()
        assert "jobs" in names
        query = "SELECT count(*) FROM {}".format
        return [name for name in names if not connection.exec_driver_sql(query(name)).scalar()]


def test_the_api_shows_all_that_it_showed_before(upgrade):
    states = {job["state"] for job in upgrade.before["/api/jobs"].values()}
    assert states == {"succeeded", "failed", "cancelled"}
    assert list(records.differences(upgrade.before, upgrade.after)) == []
    assert list(records.differences(upgrade.before, upgrade.once_compacted)) == []


def test_applying_the_same_crawl_file_changes_nothing(upgrade):
    file = tomllib.loads((upgrade.today.service.folder / "crawl.toml").read_text())
    stored = upgrade.before["/api/schedules"]["prices"].keys() - {"name", "description", "next_at"}
    assert {key for spec in file["schedules"].values() for key in spec} == stored

    changes = json.loads(upgrade.today.crawlctl("apply", "crawl.toml", "--json"))["changes"]
    assert [each["action"] for each in changes] == ["same"] * sum(map(len, file.values()))


def test_tokens_and_logins_work_unless_they_were_revoked(upgrade):
    today, tokens = upgrade.today, upgrade.handouts.tokens
    caller = today.send("GET", "/api/whoami", token=tokens["reader"]).json()
    assert (caller["name"], caller["role"]) == ("reader", "read")
    assert today.request("GET", "/api/whoami", token=tokens["revoked"]).status == 401

    cookie = {"Cookie": upgrade.handouts.login_cookie}
    assert today.visit("GET", "/jobs", headers=cookie).status == 200
    assert today.visit("GET", "/jobs").status == 303


def test_a_stored_egg_runs_with_its_stored_tasks_and_secret(upgrade):
    today = upgrade.today
    earlier = len(today.list("/api/jobs", schedule="members"))

    items = today.items(today.post("/api/schedules/parcels/run")["id"])
    assert sorted(item["owner"] for item in items) == ["Ann", "Bo", "Cy"]
    assert {item["runtime"] for item in items} == {TODAY.number}

    until(lambda: len(today.list("/api/jobs", schedule="members")) > earlier, "the follower")
    today.items(today.list("/api/jobs", schedule="members")[0]["id"])
    sent = [headers["Password"] for headers in upgrade.shop.headers_of("/0")]
    assert sent.count(records.PASSWORD) == earlier + 1


def test_jobs_go_through_the_stored_proxy(upgrade, proxy, site):
    site.fill(1)
    assert upgrade.today.titles(upgrade.today.submit("catalogue", args={"url": site.url})) == ["0"]
    assert set(site.peers) == {proxy.exit}


def test_archived_jobs_replay_without_the_site(upgrade):
    today, jobs = upgrade.today, upgrade.handouts.archived_jobs
    assert list(jobs.values()) == [["1"], ["2", "3"], TITLES, TITLES]
    hits = upgrade.shop.paths()

    replays = [today.post(f"/api/jobs/{job_id}/replay")["id"] for job_id in jobs]

    assert [today.titles(job_id) for job_id in replays] == list(jobs.values())
    assert set(upgrade.shop.paths()[len(hits) :]) <= upgrade.shop.posts.keys()


def test_a_feed_continues_from_the_releases_cursors(upgrade):
    today, old_entries = upgrade.today, upgrade.before["/api/schedules/prices/feed"]
    assert len(old_entries) >= 2 * PAGES
    job_id = today.post("/api/schedules/prices/run")["id"]
    assert today.titles(job_id) == TITLES

    entries = today.feed("prices")
    assert [entry["job"] for entry in entries[-PAGES:]] == [job_id] * PAGES
    for position, entry in enumerate(old_entries, 1):
        assert today.feed("prices", entry["cursor"]) == entries[position:]

    today.crawlctl("feed", "prices", "-o", "feed.jsonl")
    lines = (today.service.folder / "feed.jsonl").read_text().splitlines()
    assert list(records.differences([json.loads(line) for line in lines], entries)) == []


def test_the_releases_own_built_in_egg_runs_after_a_rollback(upgrade, release):
    today, project = upgrade.today, "/api/projects/crawlplatform"
    assert today.post(f"{project}/rollback")["runtime"] == release.name

    job_id = today.submit("site", project="crawlplatform", args={"url": f"{upgrade.shop.url}/0"})

    assert today.titles(job_id) == TITLES
    newest, oldest = today.list(f"{project}/releases")
    assert today.job(job_id)["version"] == oldest["version"]
    assert (oldest["has_older_runtime"], newest["has_older_runtime"]) == (True, False)
    today.post(f"{project}/rollback", version=newest["version"])


def test_a_refused_webhook_is_delivered_with_the_old_key(upgrade):
    headers, body = until(lambda: upgrade.shop.posts["/webhook"], "the webhook")[0]

    event = json.loads(body)
    assert upgrade.before[f"/api/jobs/{event['job']}/webhooks"] == [event["id"]]
    assert (event["schedule"], event["state"]) == ("too-few", "failed")
    key = base64.b64decode(upgrade.handouts.webhook_key.removeprefix("whsec_"))
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    assert headers["webhook-signature"] == f"v1,{signature}"


def test_a_refused_alert_is_delivered(upgrade):
    def delivered():
        messages = [json.loads(body) for _, body in upgrade.shop.posts["/alerts"]]
        alerts = [alert for message in messages for alert in message["alerts"]]
        return [alert for alert in alerts if alert["subject"] == "too-few"]

    (stored,) = upgrade.before["/api/alerts"]
    assert until(delivered, "the alert")[0]["cause"] == stored["cause"]
