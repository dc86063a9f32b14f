"""The scheduler answers as stock scrapyd does. Each test makes the same calls to both.

The calls are those of ScrapydWeb, Gerapy and SpiderKeeper, with the library that they use.
"""

import json
import os
import random
import re
import socket
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote

import pytest
import requests
from parsel import Selector

from crawlplatform.protocol import MAX_EGG_BYTES, MB
from tests.support.cluster import BIN, Service
from tests.support.eggs import entry_points, zipped
from tests.support.ports import spare_port
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

UPLOAD_SECONDS = 600
SPIDER = "café <&> #1"
SOURCE = f"""
import asyncio, hashlib, importlib.resources, scrapy
class Echo(scrapy.Spider):
    name = {SPIDER!r}
    wait = word = ""
    async def start(self):
        data = importlib.resources.files("echo").joinpath("data").read_bytes()
        yield {{"word": self.word, "bot": self.settings["BOT_NAME"]}}
        yield {{"data": hashlib.sha256(data).hexdigest()}}
        while self.wait and self.crawler.crawling:
            await asyncio.sleep(0.1)
"""
ENCODINGS = {
    "urlencoded": lambda fields, egg: {"data": fields | {"egg": egg}},
    "multipart field": lambda fields, egg: {"data": fields, "files": {"egg": (None, egg)}},
    "multipart file": lambda fields, egg: {"data": fields, "files": {"egg": egg}},
}


def egg_with(size):
    files = {"__init__.py": "", "settings.py": "SPIDER_MODULES = ['echo.spiders']"}
    files |= {"spiders.py": SOURCE, "data": random.Random(size).randbytes(size)}
    about = {"EGG-INFO/PKG-INFO": "Metadata-Version: 1.0\nName: echo\nVersion: 1\n"}
    package = {f"echo/{name}": text for name, text in files.items()}
    return zipped(package | about | entry_points("echo"))


class Scrapyd:
    """A client of either server."""

    def __init__(self, url, password):
        self.url, self.password = url, password

    def send(self, method, path, **options):
        auth = ("anyone", self.password)
        return requests.request(
            method, self.url + path, auth=auth, timeout=UPLOAD_SECONDS, **options
        )

    def get(self, name, **query):
        return answer(self.send("GET", f"/{name}.json", params=query))

    def post(self, name, **form):
        return answer(self.send("POST", f"/{name}.json", data=form))

    def deploy(self, project, version="1", size=0, encoding="urlencoded"):
        form = ENCODINGS[encoding]({"project": project, "version": version}, egg_with(size))
        reply = answer(self.send("POST", "/addversion.json", **form))
        return {key: reply.get(key) for key in ("status", "project", "version", "spiders")}

    def run(self, project, job, state="finished", **form):
        reply = self.post("schedule", project=project, spider=SPIDER, jobid=job, **form)
        assert reply == {"status": "ok", "jobid": job}
        self.wait(job, state)

    def wait(self, job, state):
        until(lambda: self.get("status", job=job)["currstate"] == state, f"{job} to be {state}")

    def items(self, project, job):
        reply = self.send("GET", quote(f"/items/{project}/{SPIDER}/{job}.jl"))
        return [json.loads(line) for line in reply.content.splitlines()]


def answer(reply):
    """The reply's JSON, without what is meant to differ."""
    return {
        key: value for key, value in reply.json().items() if key not in ("node_name", "message")
    }


@pytest.fixture(scope="module")
def stock(cluster, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("stock"), spare_port()
    options = f"http_port={port} username=anyone password=secret items_dir={folder}/items"
    options += " poll_interval=0.1 max_proc=1"
    (folder / "scrapyd.conf").write_text("\n".join(["[scrapyd]", *options.split()]))
    env = cluster.env | {"HOME": os.fspath(folder)}
    service = Service("scrapyd", [BIN / "scrapyd"], env, folder)

    def listens():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    until(listens, "scrapyd to listen")
    yield Scrapyd(f"http://127.0.0.1:{port}", "secret")
    service.kill()


@pytest.fixture(scope="module")
def ours(cluster):
    return Scrapyd(cluster.urls[0], cluster.token)


@pytest.fixture(scope="module")
def same(stock, ours):
    """Call a function with each server, check that the results are equal, and return them."""
    for server in (stock, ours):
        server.deploy("shop")
        server.run("shop", "2027-01-01T00_00_01", word="é & +", setting="BOT_NAME=a=b")

    def same(function):
        expected = function(stock)
        assert function(ours) == expected
        return expected

    return same


LOG = quote(f"/logs/shop/{SPIDER}/2027-01-01T00_00_01.log")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_large_egg_arrives_whole_in_any_encoding(same, encoding):
    project = encoding.replace(" ", "_")

    def deploy_and_run(server):
        reply = server.deploy(project, size=2 * MB, encoding=encoding)
        server.run(project, project)
        return reply, server.items(project, project)

    reply, items = same(deploy_and_run)

    assert (reply["spiders"], len(items)) == (1, 2)


def test_a_urlencoded_egg_may_be_as_large_as_any_other_also_through_a_node(cluster, api):
    node = Scrapyd(api.node("node-1")["url"], cluster.token)
    egg = egg_with(MAX_EGG_BYTES // 2)
    body = b"project=large&version=1&egg=%" + egg.hex("%").encode()  # quicker than urlencode
    assert len(body) > MAX_EGG_BYTES + MB
    headers = {"Content-Type": "application/x-www-form-urlencoded"}

    reply = node.send("POST", "/addversion.json", data=body, headers=headers).json()

    assert reply.get("spiders") == 1, reply


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("GET listversions?project=nope", "ok"),
        ("GET listversions?project=shop", "ok"),
        ("GET listversions", "error"),
        ("GET listspiders?project=shop", "ok"),
        ("GET listspiders?project=shop&_version=", "ok"),
        ("GET listspiders?project=shop&_version=1", "ok"),
        ("GET listspiders?project=shop&_version=9", "error"),
        ("GET listspiders?project=nope", "error"),
        ("GET listjobs?project=nope", "error"),
        ("GET status?job=nope", "ok"),
        ("GET status?job=2027-01-01T00_00_01&project=shop", "ok"),
        ("GET cancel?project=shop&job=nope", "error"),
        ("POST cancel?project=shop&job=nope", "ok"),
        ("POST cancel?project=shop&job=no such/job", "ok"),
        ("POST cancel?project=shop&job=2027-01-01T00_00_01", "ok"),
        ("POST cancel?project=shop&project=nope&job=nope", "ok"),
        ("POST cancel?project=nope&job=nope", "error"),
        ("POST cancel?project=shop", "error"),
        ("POST schedule?project=shop&spider=nope", "error"),
        ("POST schedule?project=nope&spider=nope", "error"),
        (f"POST schedule?project=shop&spider={quote(SPIDER)}&priority=high", "error"),
        (f"POST schedule?project=shop&spider={quote(SPIDER)}&word=%ff", "error"),
        ("POST addversion?project=shop&version=2&egg=text", "error"),
        ("POST addversion?project=shop&version=2", "error"),
        ("POST delversion?project=shop&version=9", "error"),
        ("POST delproject?project=nope", "error"),
    ],
)
def test_calls_that_change_nothing(same, call, status):
    method, target = call.split(maxsplit=1)
    name, _, query = target.partition("?")

    reply = same(lambda server: answer(server.send(method, f"/{name}.json?{query}")))

    assert reply["status"] == status


def test_versions_are_listed_once_and_deleted_whole(same):
    def listed(server):
        return server.get("listversions", project="brief")["versions"]

    def deploy_and_delete(server):
        for version in ("1", "2", "2"):
            server.deploy("brief", version)
        seen = [listed(server)]
        for version in ("2", "1"):
            seen += server.post("delversion", project="brief", version=version), listed(server)
        return *seen, "brief" in server.get("listprojects")["projects"]

    ok = {"status": "ok"}
    assert same(deploy_and_delete) == (["1", "2"], ok, ["1"], ok, [], False)


def test_arguments_and_settings_reach_the_spider(same):
    items = same(lambda server: server.items("shop", "2027-01-01T00_00_01"))

    assert items[0] == {"word": "é & +", "bot": "a=b"}


@pytest.mark.parametrize(
    ("header", "part"),
    [
        ("bytes=-1000", slice(-1000, None)),  # Gerapy's
        ("bytes=0-0", slice(1)),
        ("bytes=10-19", slice(10, 20)),
        ("bytes=100-", slice(100, None)),
        ("bytes=100-99999999", slice(100, None)),
    ],
)
def test_part_of_a_log(same, header, part):
    def read(server):
        whole = server.send("GET", LOG).content
        reply = server.send("GET", LOG, headers={"Range": header})
        offsets = range(len(whole))[part]
        assert reply.content == whole[part]
        assert reply.headers["Content-Range"] == f"bytes {offsets[0]}-{offsets[-1]}/{len(whole)}"
        return reply.status_code

    assert same(read) == 206


@pytest.mark.parametrize(
    ("header", "status"), [("bytes=99999999-", 416), ("bytes=9-1", 200), ("lines=1-2", 200)]
)
def test_an_unusable_range(same, header, status):
    assert (
        same(lambda server: server.send("GET", LOG, headers={"Range": header}).status_code)
        == status
    )


@pytest.mark.parametrize(
    ("path", "status"),
    [
        (LOG, 200),
        (LOG.replace("/logs/", "/items/").replace(".log", ".jl"), 200),
        (LOG.replace(".log", ".json"), 404),
        (LOG.replace("shop", "testbed"), 404),
        (LOG.replace("caf", "te"), 404),
        (LOG.replace("2027", "2026"), 404),
        *((path, 404) for path in ("/logs/stats.json", "/logs/nope/", "/items/shop/nope/")),
        *((path, 200) for path in ("/daemonstatus.json", "/listprojects.json", "/logs/")),
    ],
)
@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_which_files_exist(same, method, path, status):
    assert same(lambda server: server.send(method, path).status_code) == status
    if status == 200:
        assert same(lambda server: requests.request(method, server.url + path).status_code) == 401


def test_head_gives_the_size_of_a_log(same):
    def sizes_agree(server):
        size = server.send("HEAD", LOG).headers["Content-Length"]
        return int(size) == len(server.send("GET", LOG).content)

    assert same(sizes_agree)


@pytest.mark.parametrize("top", ["logs", "items"])
def test_directory_listings_lead_to_a_jobs_file(same, top):
    # ScrapydWeb finds a row only if each of its cells is on an indented line of its own.
    first_cell, other_cell = r' +<td><a href="(.+?)">(.+?)</a></td>\n', r" +<td>.*</td>\n"
    row = f'<tr class="(?:odd|even)">\n{first_cell}{other_cell * 4}</tr>'

    def walk(server):
        path, seen = f"/{top}/shop/", []
        assert ("shop/", "shop/") in re.findall(row, server.send("GET", f"/{top}/").text)
        while path.endswith("/"):
            page = server.send("GET", path).text
            assert f"Directory listing for /{top}/" in page
            [(link, name)] = re.findall(row, page)
            path, seen = path + link, [*seen, name]
        return path, seen, server.send("GET", path).status_code

    assert same(walk)[2] == 200


def test_jobs_are_listed_and_cancelled_in_each_phase(same, api, stock):
    def describe(server):
        """What listjobs.json and the page /jobs say, with each time, link and pid as True."""
        listed, page = server.get("listjobs", project="busy"), server.send("GET", "/jobs").text
        for entry in (*listed["running"], *listed["finished"]):
            assert datetime.strptime(entry["start_time"] + "Z", "%Y-%m-%d %H:%M:%S.%f%z")
            assert server.send("GET", quote(entry["log_url"])).ok
        assert "<h1>Jobs</h1>" in page
        rows = [
            [cell.xpath("string()").get() for cell in row.css("td")[:9]]
            for row in Selector(page).css("tr")
        ]
        return (
            {phase: [job["id"] for job in listed[phase]] for phase in listed.keys() - {"status"}},
            [
                [*row[1:3], *(re.sub(r"\d+", "0", cell) for cell in row[3:])]
                for row in rows
                if "busy" in row
            ],
        )

    def run_and_cancel(server):
        server.deploy("busy")
        server.run("busy", "long", "running", wait="1")
        until(lambda: server.send("GET", quote(f"/items/busy/{SPIDER}/long.jl")).ok)
        until(
            lambda: (
                b"Spider opened"
                in server.send("GET", quote(f"/logs/busy/{SPIDER}/long.log")).content
            )
        )
        if server is not stock:
            api.call("POST", f"/api/nodes/{api.node('node-1')['id']}/drain")
        for job in ("next", "last"):
            server.run("busy", job, "pending")
        seen = [describe(server), server.post("cancel", project="shop", job="long")]
        if server is not stock:
            api.call("POST", f"/api/nodes/{api.node('node-1')['id']}/resume")
        seen.append(server.post("cancel", project="busy", job="long"))
        for job in ("long", "next", "last"):
            server.wait(job, "finished")
        listed, rows = describe(server)
        return *seen, sorted(listed["finished"]), sorted(rows)

    (listed, _), of_another_project, cancelled, finished, _ = same(run_and_cancel)

    assert listed == {"pending": ["next", "last"], "running": ["long"], "finished": []}
    assert (of_another_project["prevstate"], cancelled["prevstate"]) == (None, "running")
    assert finished == ["last", "long", "next"]
