import json
import os
import signal

import psutil
import pytest

from scheduler.node.child import Child
from scheduler.node.spawning import FORK_SERVER, Spawner
from tests.support.servers import is_alive
from tests.support.waiting import until

pytestmark = pytest.mark.servers

RUNTIME = """
import json, os, random, sys, time
def run_attempt(message):
    facts = {"cwd": os.getcwd(), "random": random.random(), "preloaded": "scrapy" in sys.modules}
    facts |= {name: os.environ.get(name) for name in ("SCRAPY_PROJECT", "CRAWL_TOKEN")}
    print(json.dumps(facts))
    time.sleep(float(message))
    return 7
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts an egg whose runtime only says where it finds itself."""
    monkeypatch.setenv("CRAWL_TOKEN", "secret")
    spawner = Spawner(f"{tmp_path}|.server|")

    def start(name, *, seconds=0, more=()):
        files = dict.fromkeys(
            ["crawlplatform/__init__.py", "crawlplatform/attempt/__init__.py", *more], ""
        )
        files["EGG-INFO/entry_points.txt"] = "[scrapy]\nsettings = crawlplatform.settings\n"
        for path, text in (files | {"crawlplatform/attempt/main.py": RUNTIME}).items():
            (file := tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        place = tmp_path / name
        with (place / "log").open("wb") as log:
            child = Child(
                spawner, place, ["crawl"], project=name, mark=f"{place}|", cwd=place, log=log
            )
        child.start(str(seconds))
        child.facts = lambda: child.ended.wait(60) and json.loads((place / "log").read_text())
        return child

    yield start
    spawner.close()


def test_each_runner_has_its_own_place_and_chance_and_may_bring_its_own_library(start, tmp_path):
    children = {"a": start("a"), "b": start("b"), "own": start("own", more=["w3lib/__init__.py"])}

    facts = {name: child.facts() for name, child in children.items()}

    assert [each.pop("preloaded") for each in facts.values()] == [psutil.LINUX] * 2 + [False]
    assert len({each.pop("random") for each in facts.values()}) == 3
    for name, child in children.items():
        assert facts[name] == {
            "cwd": str(tmp_path / name),
            "SCRAPY_PROJECT": name,
            "CRAWL_TOKEN": None,
        }
        assert child.finish().code == 7


def test_the_fork_servers_death_costs_nothing(start):
    before = start("before", seconds=600)
    servers = [each for each in psutil.Process().children() if str(FORK_SERVER) in each.cmdline()]
    assert len(servers) == psutil.LINUX
    for server in servers:
        server.kill()
        until(lambda server=server: not is_alive(server))

    after = start("after")
    os.kill(before.pid, signal.SIGTERM)

    assert (after.facts()["SCRAPY_PROJECT"], after.finish().code) == ("after", 7)
    assert before.ended.wait(60)
    assert before.finish().signal == "SIGTERM"
