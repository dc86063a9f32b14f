"""`crawlctl deploy` on projects as their owners keep them."""

import json
import os
from contextlib import suppress

import pytest

from crawlplatform.errors import InvalidError, NotFoundError
from tests.support.checkouts import git, project, snapshot, write
from tests.support.cluster import Cluster, run
from tests.support.eggs import build_sdist, build_wheel, tiny_egg, unzipped, zipped

pytestmark = pytest.mark.servers

VERSIONS = {"setup": "import gadget, widget", "value": "[gadget.VERSION, widget.VERSION]"}
# A library that builds itself without an index, whatever its commit.
BACKEND = """
import shutil, pathlib
def build_wheel(to, *_, **__):
    [wheel] = pathlib.Path().glob("*.whl")
    shutil.copy(wheel, to)
    return wheel.name
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return tmp_path_factory.mktemp("index")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, index):
    pip = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "PIP_CONFIG_FILE": os.devnull}
    with Cluster(tmp_path_factory.mktemp("cluster"), **pip) as cluster:
        cluster.add_node("node-1")
        yield cluster


@pytest.fixture
def publish(index):
    """Start with an empty index, and add wheels to it."""
    for each in index.iterdir():
        each.unlink()
    return lambda name, version, **more: build_wheel(index, name, version, **more)


@pytest.fixture
def deploy(cluster, tmp_path):
    def deploy(*options, succeeds=True):
        done = cluster.crawlctl("deploy", tmp_path, "--project", tmp_path.name, *options)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done

    yield deploy
    with suppress(NotFoundError):  # or each node that joins later would install its libraries
        cluster.api.send("POST", "/delproject.json", query={"project": tmp_path.name})


@pytest.fixture
def value(api, tmp_path):
    def value(**spec):
        job = api.finish("one", project=tmp_path.name, **spec)
        assert job["state"] == "succeeded", api.log(job["id"])
        return api.items(job["id"])[0]["value"]

    return value


def test_a_spider_gets_what_it_gets_under_scrapy_crawl(cluster, api, tmp_path, deploy, value):
    files = {
        "shop/settings.py": "SPIDER_MODULES = ['shop.spiders']\nopen('words.txt').close()",
        "words.txt": "by its path",
        "shop/data/more.txt": "beside the code",
        "helpers/names.py": "NAME = 'no init'",
        "tool.sh": "#!/bin/sh\necho a script",
        "requirements.txt": "Scrapy==2.5.0\nlxml>=4",
    }
    reads = """[
            open('words.txt').read(),
            (pathlib.Path(__file__).parent / 'data/more.txt').read_text(),
            pkgutil.get_data('shop', 'data/more.txt').decode(),
            names.NAME,
            subprocess.check_output('./tool.sh', text=True),
        ]"""
    imports = "import pathlib, pkgutil, subprocess; from helpers import names"
    (project(tmp_path, files, setup=imports, value=reads) / "tool.sh").chmod(0o755)
    before = snapshot(tmp_path)

    done = deploy("--version", "7")

    assert done.stdout == f"{tmp_path.name} 7 is active. Spiders: 1.\n"
    assert snapshot(tmp_path) == before
    plain = run("scrapy", "crawl", "one", "-o", "-:json", cwd=tmp_path).stdout
    assert [{"value": value()}] == json.loads(plain)
    [notice] = api.all(f"/api/projects/{tmp_path.name}/releases")[0]["notices"]
    assert notice.startswith("The project requires Scrapy==2.5.0, and the platform runs on Scrapy")
    assert "Libraries are read from requirements.txt" in done.stderr
    assert notice in done.stderr


@pytest.mark.long
def test_notices_stay_on_the_release_and_strict_pins_refuses(cluster, tmp_path, deploy):
    pyproject = 'project = {requires-python = "<3.10", dependencies = ["lxml==5.3.0"]}'
    project(tmp_path, {"pyproject.toml": pyproject})

    assert "requires lxml==5.3.0" in deploy("--strict-pins", succeeds=False).stderr
    deploy()

    listed = cluster.crawlctl("releases", tmp_path.name).stdout
    assert listed.count("requires lxml==5.3.0") == listed.count("requires Python <3.10") == 1


@pytest.mark.long
def test_check_ships_nothing_and_needs_no_cluster(api, tmp_path, deploy):
    files = {"requirements.txt": "scrapy==2.5", "shop/settings.py": "HTTPCACHE_ENABLED = True"}
    project(tmp_path, files)

    report = deploy("--check").stdout

    for words in ("scrapy==2.5", "HTTPCACHE_ENABLED is on", "ISO 8601", "Nothing was deployed"):
        assert words in report
    assert tmp_path.name not in api.get("/listprojects.json")["projects"]
    assert run("crawlctl", "deploy", "--check", cwd=tmp_path).stdout == report
    deploy("--check", "--strict-pins", succeeds=False)


@pytest.mark.long
def test_libraries_move_only_when_that_is_asked_for(tmp_path, index, publish, deploy, value):
    publish("gadget", "1.0", requires=["widget"])
    publish("widget", "1.0")
    project(tmp_path, {"requirements.txt": "gadget\nlxml"}, **VERSIONS)
    deploy()
    away = index.rename(index.with_name("unreachable"))

    project(tmp_path, {"requirements.txt": "lxml  # reordered\ngadget", "fix.txt": ""}, **VERSIONS)
    assert "changed" not in deploy().stderr
    assert value() == ["1.0", "1.0"]

    away.rename(index)
    for name in ("gadget", "widget", "third"):
        publish(name, "2.0", requires=["widget"] * (name == "gadget"))
    write(tmp_path, {"requirements.txt": "gadget\nthird"})
    assert deploy().stderr.endswith("Libraries that changed:\n  third none -> 2.0\n")

    moved = json.loads(deploy("--upgrade", "--json").stdout)["library_changes"]
    assert (moved, value()) == (["gadget 1.0 -> 2.0", "widget 1.0 -> 2.0"], ["2.0", "2.0"])


@pytest.mark.long
def test_a_kept_version_gives_way_to_a_new_requirement(tmp_path, publish, deploy, value):
    publish("gadget", "1.0")
    publish("widget", "1.0")
    project(tmp_path, {"requirements.txt": "gadget\nwidget"}, **VERSIONS)
    deploy()
    publish("gadget", "2.0", requires=["widget>=2"])
    publish("widget", "2.0")

    write(tmp_path, {"requirements.txt": "gadget>=2"})

    assert "widget 1.0 -> 2.0" in deploy().stderr
    assert value() == ["2.0", "2.0"]


@pytest.mark.long
def test_a_lock_files_versions_are_used_without_its_dev_group(
    api, tmp_path, publish, deploy, value
):
    for version in ("1.0", "2.0"):
        publish("gadget", version, requires=["widget"])
        publish("widget", version)

    def lock(widget):
        versions = {"gadget": "1.0", "widget": widget, "unpublished": "1", "parsel": "1.0"}
        entry = '[[package]]\nname = "{}"\nversion = "{}"\nsource.registry = "r"\n'
        return {"uv.lock": "".join(entry.format(*each) for each in versions.items())}

    pyproject = 'project.dependencies = ["gadget"]\ndependency-groups.dev = ["unpublished"]'
    project(tmp_path, {"pyproject.toml": pyproject} | lock("1.0"), **VERSIONS)

    assert "The lock file requires parsel==1.0, and the platform" in deploy().stderr
    assert value() == ["1.0", "1.0"]
    write(tmp_path, lock("2.0"))
    deploy()
    assert api.all(f"/api/projects/{tmp_path.name}/releases")[0]["pins"] == [
        "gadget==1.0",
        "widget==2.0",
    ]


@pytest.mark.long
def test_a_librarys_own_pin_on_the_platform_is_set_aside_on_every_node(
    cluster, tmp_path, publish, deploy, value
):
    publish("gadget", "1.0", requires=["parsel<1"])
    publish("parsel", "0.9")
    code = {"setup": "import gadget, parsel", "value": "hasattr(parsel, 'Selector')"}
    project(tmp_path, {"requirements.txt": "gadget"}, **code)

    assert "The library gadget 1.0 requires parsel<1, and the platform" in deploy().stderr

    node = cluster.add_node("node-2", "--label", "second")
    assert value(labels=["second"]) is True
    node.stop()


@pytest.mark.long
def test_a_git_branch_stays_at_its_commit_until_an_upgrade(
    cluster, tmp_path, tmp_path_factory, site, deploy, value
):
    library = tmp_path_factory.mktemp("library")
    git(library, "init", "-q", "-b", "main")
    pyproject = '[build-system]\nrequires=[]\nbuild-backend="own"\nbackend-path=["."]'

    def commit(text):
        wheel = build_wheel(library, "gadget", "1.0")
        wheel.write_bytes(zipped(unzipped(wheel.read_bytes()) | {"gadget/text.py": f"T={text!r}"}))
        git(write(library, {"pyproject.toml": pyproject, "own.py": BACKEND}), "add", ".")
        git(library, "commit", "-qm", text)
        return git(library, "rev-parse", "HEAD")[:10]

    first = commit("first")
    files = {"requirements.txt": f"git+{library.as_uri()}@main"}
    project(tmp_path, files, setup="from gadget import text", value="text.T")
    deploy()
    second = commit("second")

    node = cluster.add_node("node-3", "--label", "third")
    assert value(labels=["third"]) == "first"
    node.stop()
    write(tmp_path, {"requirements.txt": f"{files['requirements.txt']}\nlxml"})
    assert "changed" not in deploy().stderr
    assert f"gadget 1.0 ({first}) -> 1.0 ({second})" in deploy("--upgrade").stderr
    assert value() == "second"


@pytest.mark.long
def test_projects_keep_their_own_versions_on_a_node_that_joins_later(cluster, api, index, publish):
    def versions(**spec):
        ids = [api.submit("one", project=project, **spec) for project in ("old", "new")]
        return [api.items(api.wait(each)["id"])[0]["value"] for each in ids]

    build_sdist(index, "gadget", "1.0")
    publish("gadget", "2.0")
    for name, requires in (("old", "gadget<2\n[docs]\nsphinx"), ("new", "gadget\ncrawlplatform")):
        files = unzipped(tiny_egg(preamble="import gadget", requires=requires))
        files["tiny/spiders.py"] = files["tiny/spiders.py"].replace(b": 1}", b": gadget.VERSION}")
        api.deploy(name, zipped(files))
    assert versions() == ["1.0", "2.0"]
    publish("gadget", "3.0")

    node = cluster.add_node("node-4", "--label", "late")

    assert versions(labels=["late"]) == ["1.0", "2.0"]
    node.stop()


@pytest.mark.long
@pytest.mark.parametrize(
    ("requires", "words"),
    [
        ("outdated", "outdated 1.0 depends on scrapy<2"),
        ("gadget>9", "pip could not install its requirements: .*gadget>9"),
        ("--index-url=x", "requirements cannot be read"),
    ],
)
def test_a_release_whose_libraries_cannot_be_installed_is_refused(api, publish, requires, words):
    publish("outdated", "1.0", requires=["scrapy<2"])

    with pytest.raises(InvalidError, match=words):
        api.deploy("refused", tiny_egg(requires=requires))
