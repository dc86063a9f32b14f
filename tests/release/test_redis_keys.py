"""Runtimes of different versions share limits and what they learn, so they need the same keys."""

import json
import re

import pytest
from redis import Redis

from tests.release.versions import TODAY, output_of
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply, scripted

pytestmark = [pytest.mark.servers, pytest.mark.long]

END = "end of the crawl"


def test_the_same_crawl_uses_the_same_keys_and_fields(release, redis, site, env, tmp_path):
    def layout_used_by(version):
        """Crawl through a proxy, past a 429, to a page that needs the browser."""
        replies = iter([Reply(status=429, headers={"Retry-After": "1"})])
        site.pages["/0"] = lambda: next(replies, scripted("show('drawn')"))
        redis.wipe()
        command = [version.python, "-m", "scrapy", "crawl", "site", "-a", f"url={site.url}/0"]
        with Redis.from_url(redis.url, decode_responses=True) as client:
            with client.monitor() as monitor:
                items = output_of([*command, "-O", "-:jsonl"], env=env, cwd=tmp_path)
                client.echo(END)
                keys = keys_in(monitor)
            assert json.loads(items)["title"] == "drawn"
            return keys | {f"{key} {field}" for key in keys for field in fields_of(client, key)}

    with Tinyproxy(1) as proxy:
        env |= {"CRAWL_REDIS_URL": redis.url, "CRAWL_PROXIES": proxy.line}
        env |= {"SCRAPY_SETTINGS_MODULE": "crawlplatform.settings"}
        old, new = layout_used_by(release), layout_used_by(TODAY)

    assert {"crawl:v1:lesson:127.0.0.1 engine", "crawl:v1:trial:127.0.0.1"} <= old
    assert sorted(old - new) == []


def keys_in(monitor):
    """The keys in all commands, including those that Lua scripts run. Some exist only briefly."""
    keys = set()
    while END not in (command := monitor.next_command()["command"]):
        if not command.startswith("SCRIPT"):
            keys.update(re.findall(r"crawl:v\d+:\S+", command))
    return keys


def fields_of(client, key):
    """The fields of a hash, or of a JSON object that is stored as text."""
    match client.type(key):
        case "hash":
            return client.hkeys(key)
        case "string" if (value := client.get(key) or "").startswith("{"):
            return json.loads(value)
    return []
