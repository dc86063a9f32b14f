"""A newcomer's first steps: `make run`, `crawlctl up`, and the installed package."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile
from urllib.parse import urlsplit

import pytest
import redis

from tests.support.cluster import (
    BIN,
    OWNER,
    ROOT,
    owned_by,
    run,
)
from tests.support.dashboard_client import logged_in
from tests.support.eggs import PROJECTS, build_wheel, tiny_egg
from tests.support.installation import connect, read_cluster_file, up
from tests.support.ports import spare_port
from tests.support.servers import is_alive
from tests.support.sites import page, scripted
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

COMPLAINT = r"Traceback|\wWarning"
SOURCES = ["crawlplatform", "scheduler", "demo", "deploy"]
FILES = ["Makefile", "README.md", "pyproject.toml", "requirements.txt", "scrapy.cfg", "setup.py"]


@pytest.fixture
def checkout(tmp_path):
    """A copy, because building an egg or a wheel writes into the tree."""
    copy = tmp_path / "checkout"
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name)
    for name in FILES:
        shutil.copy2(ROOT / name, copy)
    return copy


def assert_link_logs_in(printed):
    url, ticket = re.search(r"(http\S+)/login#(\w+)", printed).groups()
    assert "Latest jobs" in logged_in(url, ticket).read("/")


def test_at_a_terminal_up_prints_a_link_that_logs_in(tmp_path, env):
    screen, terminal = os.openpty()
    command = [BIN / "crawlctl", "up", "--port", str(spare_port())]
    process = subprocess.Popen(command, env=env, cwd=tmp_path, stdout=terminal)
    os.close(terminal)

    with os.fdopen(screen) as lines:
        assert_link_logs_in(next(line for line in lines if "  open  " in line))
        process.terminate()
        assert process.wait(60) == 0


def test_make_run_shows_a_cron_fired_job_and_a_price_alert_and_a_second_start_finds_the_data(
    checkout, env
):
    (checkout / ".venv").symlink_to(BIN.parent)
    log = checkout / "make.log"

    def make_run_until(words):
        with log.open("w") as output:
            make = subprocess.Popen(
                ["make", "--old-file=.venv/installed", "run"],
                cwd=checkout,
                env=env | {"PORT": str(spare_port())},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        until(lambda: words in log.read_text() or make.poll() is not None, words, seconds=180)
        assert words in log.read_text()
        return make, connect(checkout)

    def press_ctrl_c(make):
        os.killpg(make.pid, signal.SIGINT)
        make.wait(60)
        assert owned_by(env[OWNER]) == []
        assert "Traceback" not in log.read_text()

    make, api = make_run_until("chart: ")
    job = until(lambda: api.all("/api/jobs", schedule="shop-prices", state="succeeded"))[-1]
    assert "succeeded: 72 items" in log.read_text()
    assert re.search(
        r"ALERT prices-(\w+): price fell by 15% or more for .*\n"
        r".* \((P\d+)\): price [\d.]+ → .*\n +chart: http\S+/data/prices-\1/item\?key=\2\n",
        log.read_text(),
    )
    items = api.items(job["id"])
    assert_link_logs_in(log.read_text())
    press_ctrl_c(make)
    make, api = make_run_until("Ctrl-C stops everything")

    assert job["planned_at"].endswith(":00Z")
    assert len({item["sku"] for item in items}) == 72
    assert api.items(job["id"]) == items
    press_ctrl_c(make)


@pytest.mark.main_path
def test_up_deploy_run_and_items_with_a_library_and_a_browser_page(tmp_path, env, site):
    project = shutil.copytree(PROJECTS / "bookshop", tmp_path / "bookshop")
    (project / "setup.py").write_text(
        "from setuptools import find_packages, setup\n"
        "setup(name='bookshop', packages=find_packages(), install_requires=['gadget'],\n"
        "      entry_points={'scrapy': ['settings = bookshop.settings']})\n"
    )
    spider = project / "bookshop/spiders/books.py"
    source = spider.read_text().replace('{"title"', '{"gadget": gadget.VERSION, "title"')
    spider.write_text(f"import gadget\n{source}")
    build_wheel(tmp_path, "gadget", "2.0")
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    site.pages = {"/": page("Index", "/emma"), "/emma": scripted("show('Emma')")}

    def crawlctl(*arguments):
        done = run("crawlctl", *arguments, env=env, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
        assert not re.search(COMPLAINT, done.stderr)
        return done.stdout

    service, _ = up(tmp_path, env), connect(tmp_path)
    crawlctl("deploy", project, "--project", "bookshop")
    options = ("--project", "bookshop", "-a", f"url={site.url}/", "--engine", "browser", "--wait")
    job_id = crawlctl("run", "books", *options).split()[1]

    assert json.loads(crawlctl("items", job_id)) == {"gadget": "2.0", "title": "EMMA"}
    assert service.stop() == 0
    assert not re.search(COMPLAINT, service.log.read_text())


def test_up_restarts_its_children_and_they_end_when_it_is_killed(tmp_path, env):
    (tmp_path / "mine.toml").write_text('[schedules.mine]\nspider = "site"\ncron = "@yearly"')
    service = up(tmp_path, env, "--nodes", "2", "--schedulers", "2", "--config", "mine.toml")
    api, before = connect(tmp_path), read_cluster_file(tmp_path)

    assert (tmp_path / ".crawl/cluster.json").stat().st_mode & 0o777 == 0o600
    assert [each["role"] for each in before["processes"]] == [
        "redis",
        *["scheduler"] * 2,
        *["node"] * 2,
    ]
    assert [each["name"] for each in api.all("/api/schedules")] == ["mine"]
    assert "already running" in run("crawlctl", "up", cwd=tmp_path).stderr

    redis_url = (tmp_path / ".crawl/redis/url").read_text()
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(port=urlsplit(redis_url).port).ping()
    with redis.Redis.from_url(redis_url) as client:
        assert client.info("persistence")["aof_enabled"]

    def pids():
        return {each["pid"] for each in read_cluster_file(tmp_path)["processes"]}

    first = pids()
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    until(lambda: len(pids() - first) == 5 and api.is_healthy(), "all five to be back")
    last = pids()
    service.kill()
    until(lambda: not any(map(is_alive, last)), "every part to end")


def test_ctrl_c_costs_a_job_no_retry_and_a_users_release_outlasts_a_restart(tmp_path, env, site):
    service, api = up(tmp_path, env), connect(tmp_path)
    api.deploy("crawlplatform", tiny_egg(), "mine")
    api.deploy("testbed")
    job_id = api.submit("slow", args={"url": site.chain(4, gate_at=3)})
    api.running(job_id, items=1)

    assert service.stop() == 0
    assert (owned_by(env[OWNER]), read_cluster_file(tmp_path)) == ([], None)
    site.opened.set()
    service, api = up(tmp_path, env), connect(tmp_path)

    job = api.wait(job_id)
    assert [each["reason"] for each in job["attempts"]] == ["node_stopped", "finished"]
    assert job["items"] == 4
    assert api.all("/api/projects")[0]["version"] == "mine"
    assert service.stop() == 0


def test_the_egg_holds_crawlplatform_alone(checkout):
    run("scrapyd-deploy", "--build-egg", "out.egg", cwd=checkout)

    with zipfile.ZipFile(checkout / "out.egg") as egg:
        assert {name.split("/")[0] for name in egg.namelist()} == {"crawlplatform", "EGG-INFO"}
        assert b"settings = crawlplatform.settings" in egg.read("EGG-INFO/entry_points.txt")


def test_the_wheel_works_away_from_the_checkout(checkout, tmp_path, env, site):
    def python(*arguments, program=sys.executable):
        subprocess.run([program, *arguments], cwd=tmp_path, check=True, capture_output=True)

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", checkout)
    shutil.rmtree(checkout)
    python("-m", "venv", "--without-pip", "venv")
    # The dependencies are borrowed. The .pth file that points at the checkout is not.
    [packages] = (tmp_path / "venv/lib").glob("*/site-packages")
    [wheel] = (tmp_path / "dist").glob("*.whl")
    python("-m", "pip", "--python", "venv", "install", "--no-deps", "--no-index", wheel)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    crawlctl = tmp_path / "venv/bin/crawlctl"
    site.pages["/"] = page("Only page")

    service, api = up(tmp_path, env, crawlctl=crawlctl), connect(tmp_path)
    done = run(crawlctl, "run", "site", "-a", f"url={site.url}/", "--wait", env=env, cwd=tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("succeeded. 1 item from 1 page.\n")
    assert api.items(done.stdout.split()[1])[0]["title"] == "Only page"
    assert not (packages / "demo").exists()
    visitor = logged_in(
        read_cluster_file(tmp_path)["urls"][0], read_cluster_file(tmp_path)["token"]
    )
    assert "1 item from 1 page" in visitor.read("/")
    assert ":focus-visible" in visitor.read("/static/dashboard.css")
    assert "crawlctl dashboard" in service.log.read_text()
    assert "/login#" not in service.log.read_text()
    assert service.stop() == 0
