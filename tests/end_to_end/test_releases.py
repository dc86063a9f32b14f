"""Which egg's code a job runs, and which eggs are refused."""

import io
import zipfile

import pytest

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from scheduler.local.eggs import built_in_egg
from tests.support.cluster import Cluster, owned_by
from tests.support.eggs import entry_points, tiny_egg, zipped
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


def value_from(api, project, **spec):
    [item] = api.items(api.finish("one", project=project, **spec)["id"])
    return item["value"]


def built_in_with(changes):
    with zipfile.ZipFile(io.BytesIO(built_in_egg())) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return zipped(files | {name: change(files.get(name)) for name, change in changes.items()})


def test_the_newest_deploy_is_active_whatever_its_version_and_rollback_goes_back(cluster, api):
    api.deploy("labels", tiny_egg(yields="old"), "1.9.0")
    api.deploy("labels", tiny_egg(yields="new"), "1.10.0")
    assert value_from(api, "labels") == "new"

    assert cluster.crawlctl("rollback", "labels").stdout == "labels 1.9.0 is active.\n"
    assert value_from(api, "labels") == "old"
    assert api.get("/listversions.json", project="labels")["versions"] == ["1.10.0", "1.9.0"]
    assert "no release older than 1.9.0" in cluster.crawlctl("rollback", "labels").stderr


def test_a_job_keeps_its_release_and_a_node_that_joins_later_fetches_it(cluster, api):
    api.deploy("kept", tiny_egg(yields="first"), "same")
    job_id = api.submit("one", project="kept", labels=["late"])
    api.deploy("kept", tiny_egg(yields="second"), "same")
    with pytest.raises(ConflictError, match="a job is using"):
        api.send("POST", "/delproject.json", query={"project": "kept"})

    cluster.add_node("joiner", "--label", "late")

    assert api.items(api.wait(job_id)["id"]) == [{"value": "first"}]
    active = api.all("/api/projects/kept/releases")[0]["id"]
    for node in cluster.nodes:
        until((cluster.folder / node / "eggs/kept" / f"{active}.egg").is_dir)


def test_the_eggs_own_crawlplatform_wins_over_the_installed_one(api):
    spider = b"""
import scrapy
from crawlplatform import settings
class One(scrapy.Spider):
    name = "one"
    async def start(self):
        yield {"value": settings.ORIGIN}
"""
    changes = {
        "crawlplatform/settings.py": lambda text: text + b"\nORIGIN = 'the egg'\n",
        "crawlplatform/spiders/one.py": lambda _: spider,
    }
    api.deploy("crawlplatform", built_in_with(changes))

    assert value_from(api, "crawlplatform") == "the egg"


def test_a_project_may_have_a_package_called_scheduler(api):
    api.deploy("namesake", tiny_egg(yields="mine", package="scheduler"))

    assert value_from(api, "namesake") == "mine"


NO_SPIDERS = {"tiny/__init__.py": "", "tiny/settings.py": "", **entry_points("tiny")}
NEWER_RUNTIME = {"crawlplatform/protocol.py": lambda t: t.replace(b"VERSION = 1", b"VERSION = 9")}


@pytest.mark.parametrize(
    ("egg", "error", "words"),
    [
        (lambda: b"not a zip", InvalidError, "egg: it is not a readable ZIP file"),
        (lambda: zipped({"a.py": ""}), InvalidError, "names no Scrapy settings"),
        (
            lambda: zipped(entry_points("crawlplatform")),
            InvalidError,
            "does not hold crawlplatform",
        ),
        (lambda: zipped(NO_SPIDERS), InvalidError, "it has no spider"),
        (lambda: tiny_egg(preamble="def oops(:"), InvalidError, "SyntaxError"),
        (lambda: tiny_egg(preamble="import os; os._exit(0)"), InvalidError, "ended with 0"),
        (lambda: built_in_with(NEWER_RUNTIME), InvalidError, "speaks protocol 9"),
        (lambda: bytes(65 * 2**20), TooLargeError, "over the limit of 64MB"),
    ],
)
def test_a_bad_egg_is_refused_and_changes_nothing(api, egg, error, words):
    before = api.all("/api/projects/testbed/releases")

    with pytest.raises(error, match=words):
        api.deploy("testbed", egg(), "bad")

    assert api.all("/api/projects/testbed/releases") == before


def test_an_egg_that_hangs_is_refused_with_a_traceback_and_leaves_no_process(tmp_path):
    hang = "import subprocess, time; subprocess.Popen(['sleep', '600']); time.sleep(600)"
    with Cluster(tmp_path, CRAWL_DEPLOY_TIMEOUT="12s") as cluster:
        cluster.add_node("node-1")

        with pytest.raises(InvalidError, match=r'(?s)took over 12s.*"tiny/spiders.py", line 3'):
            cluster.api.deploy("tiny", tiny_egg(preamble=hang))

        assert cluster.api.all("/api/projects") == []
        until(
            lambda: len(owned_by(cluster.owner)) == 3, "the scheduler, the node and its fork server"
        )


def test_versions_and_projects_can_be_deleted(api):
    for version in "12":
        api.deploy("brief", tiny_egg(), version)

    api.send("POST", "/delversion.json", query={"project": "brief", "version": "2"})
    assert [(r["version"], r["active"]) for r in api.all("/api/projects/brief/releases")] == [
        ("1", True)
    ]
    api.send("POST", "/delproject.json", query={"project": "brief"})
    with pytest.raises(NotFoundError):
        api.get("/listspiders.json", project="brief")
