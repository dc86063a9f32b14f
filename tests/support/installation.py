"""Starts `crawlctl up` as a user would, and connects to it."""

import json
from contextlib import suppress

from tests.support.cluster import BIN, Api, Service
from tests.support.ports import spare_port
from tests.support.waiting import until


def read_cluster_file(folder):
    with suppress(FileNotFoundError):
        return json.loads((folder / ".crawl/cluster.json").read_text())
    return None


def connect(folder):
    entry = until(lambda: read_cluster_file(folder), "cluster.json")
    return Api(entry["urls"], entry["token"])


def up(folder, env, *options, crawlctl=BIN / "crawlctl"):
    return Service("up", [crawlctl, "up", "--port", str(spare_port()), *options], env, folder)
