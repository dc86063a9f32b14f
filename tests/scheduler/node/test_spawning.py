import gzip
import json
import os
import signal
import zipfile

import psutil
import pytest

from scheduler.node import spawning
from scheduler.node.processes import kill_tagged, tag_prefix
from scheduler.node.runner_process import RunnerProcess
from scheduler.node.spawning import FORK_SERVER, Spawner
from tests.support.servers import is_alive
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

RUNTIME = """
import json, os, random, sys, time
def run_attempt(message):
    facts = {"cwd": os.getcwd(), "random": random.random(), "preloaded": "scrapy" in sys.modules}
    facts |= {name: os.environ.get(name) for name in ("SCRAPY_PROJECT", "CRAWL_TOKEN")}
    print(json.dumps(facts))
    time.sleep(json.loads(message)["seconds"])
    return 7
"""
# Neither daemon is a child of the runner, and /proc shows the attempt's tag for neither.
STARTS_DAEMONS = """
import json, os, time
def daemon(work):
    reading, writing = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if (pid := os.fork()) == 0:
            work()
        os.write(writing, b"%d" % pid)
        os._exit(0)
    os.wait()
    return int(os.read(reading, 20))
def run_attempt(message):
    forked = daemon(lambda: time.sleep(600))
    without_environment = daemon(lambda: os.execve("/bin/sleep", ["sleep", "600"], {}))
    print(json.dumps([forked, without_environment]))
    time.sleep(json.loads(message)["seconds"])
"""
# Like the real runtime, it has a daemon thread that keeps the spider from being freed.
LEAVES_FILES_OPEN = """
import atexit, gzip, threading, time, zipfile
def run_attempt(message):
    plain, inner = open("plain", "w"), open("inner.gz", "wb")
    text, binary = gzip.open("text.gz", "wt"), gzip.GzipFile(fileobj=inner, mode="wb")
    archive = zipfile.ZipFile("archive.zip", "w")
    held = [plain, text, binary, archive]
    threading.Thread(target=lambda: time.sleep(600) or held, daemon=True).start()
    plain.write("written"), text.write("text"), binary.write(b"binary")
    archive.writestr("member", "zipped")
    atexit.register(plain.write, " at exit")
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts an egg with a tiny runtime, which by default prints facts about its process."""
    monkeypatch.setenv("CRAWL_TOKEN", "secret")
    spawner = Spawner(f"{tag_prefix(tmp_path)}.server|")

    def start(name, *, seconds=0, more=(), runtime=RUNTIME):
        files = dict.fromkeys(
            ["crawlplatform/__init__.py", "crawlplatform/attempt/__init__.py", *more], ""
        )
        files["EGG-INFO/entry_points.txt"] = "[scrapy]\nsettings = crawlplatform.settings\n"
        for path, text in (files | {"crawlplatform/attempt/main.py": runtime}).items():
            (file := tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        place, tag = tmp_path / name, f"{tag_prefix(tmp_path)}{name}|"
        with (place / "log").open("wb") as log:
            child = RunnerProcess(
                spawner, place, ["crawl"], project=name, tag=tag, cwd=place, log=log
            )
        child.start(json.dumps({"seconds": seconds}))
        child.facts = lambda: until(lambda: _printed_json(place / "log"))
        return child

    yield start
    spawner.close()
    kill_tagged(tag_prefix(tmp_path))


def _printed_json(log):
    text = log.read_text()
    return text.endswith("\n") and json.loads(text)


def test_each_runner_has_its_own_folder_and_random_seed_and_may_bring_a_library(start, tmp_path):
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
        assert child.ended.wait(60)
        assert child.finish().code == 7


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux has a fork server")
def test_an_upgrade_of_the_platform_replaces_the_fork_server(start, tmp_path, monkeypatch):
    monkeypatch.setattr(spawning, "PLATFORM", installed := tmp_path / "__init__.py")
    installed.write_text("old")

    def server_of(name):
        start(name).facts()
        return {
            each.pid for each in psutil.Process().children() if str(FORK_SERVER) in each.cmdline()
        }

    first, second = server_of("a"), server_of("b")
    installed.write_text("new")

    assert first == second != server_of("c")


def test_attempts_survive_the_death_of_the_fork_server(start):
    before = start("before", seconds=600)
    servers = [each for each in psutil.Process().children() if str(FORK_SERVER) in each.cmdline()]
    assert len(servers) == psutil.LINUX
    for server in servers:
        server.kill()
        until(lambda server=server: not is_alive(server))

    after = start("after")
    os.kill(before.pid, signal.SIGTERM)

    assert after.ended.wait(60)
    assert (after.facts()["SCRAPY_PROJECT"], after.finish().code) == ("after", 7)
    assert before.ended.wait(60)
    assert before.finish().signal == "SIGTERM"


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux lets a process adopt orphans")
@pytest.mark.parametrize("end", ["exits", "is killed", "node restarts"])
def test_daemons_do_not_outlive_their_attempt(start, tmp_path, end):
    child = start("a", seconds=0 if end == "exits" else 600, runtime=STARTS_DAEMONS)
    daemons = child.facts()

    if end == "is killed":
        assert all(map(is_alive, daemons))
        child.finish()
    elif end == "node restarts":
        assert all(map(is_alive, daemons))
        kill_tagged(tag_prefix(tmp_path))

    until(lambda: not any(map(is_alive, [child.pid, *daemons])))


@pytest.mark.parametrize("more", [[], ["w3lib/__init__.py"]], ids=["forked", "fresh"])
def test_files_that_are_left_open_are_written_out(start, tmp_path, more):
    child = start("a", more=more, runtime=LEAVES_FILES_OPEN)

    assert child.ended.wait(60)
    assert (child.finish().code, (tmp_path / "a/log").read_text()) == (0, "")
    assert (tmp_path / "a/plain").read_text() == "written at exit"
    assert gzip.decompress((tmp_path / "a/text.gz").read_bytes()) == b"text"
    assert gzip.decompress((tmp_path / "a/inner.gz").read_bytes()) == b"binary"
    with zipfile.ZipFile(tmp_path / "a/archive.zip") as archive:
        assert archive.read("member") == b"zipped"
