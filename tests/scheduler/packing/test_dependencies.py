import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlplatform.errors import InvalidError
from scheduler.packing.checkout import Checkout
from scheduler.packing.contents import gather
from scheduler.packing.dependencies import requirements_txt
from tests.support.checkouts import git, project, write
from tests.support.eggs import build_wheel

REPOSITORY = "https://git.example/acme/core.git"


def read(folder, files, chosen=None):
    found = gather(Checkout.read(project(folder, files)), None, chosen).dependencies
    found.lines = [str(each) for each in found.requirements]
    found.names = [each.name for each in found.sources]
    return found


def test_requirements_txt_as_people_and_pip_compile_write_it(tmp_path):
    text = f"""# for the crawler
--index-url https://pypi.org/simple
--extra-index-url=https://me:hunter/2@index.example/TOKEN
--pre
-r requirements/base.txt
certifi @ file:///croot/certifi_1/work/certifi
-c constraints.txt
dateparser==1.2.0 \\
    --hash=sha256:aa \\
    --hash=sha256:bb
    # via shop
psycopg[binary] >= 3  # fast
pywin32==306 ; sys_platform == "win32"
-e git+{REPOSITORY}@v2#egg=acme_core
git+ssh://git@git.example/acme/Tools.git
https://files.example/left_pad-1.0.tar.gz ; python_version >= "3"
named @ https://files.example/main.zip
"""
    files = {
        "requirements.txt": text,
        "requirements/base.txt": "-r ../requirements.txt\nPillow",
        "constraints.txt": "numpy<2",
        "requirements-dev.txt": "pytest",
    }

    found = read(tmp_path, files)

    assert found.lines == [
        "Pillow",
        "certifi",
        "dateparser==1.2.0",
        "psycopg[binary]>=3",
        'pywin32==306; sys_platform == "win32"',
        f"acme_core @ git+{REPOSITORY}@v2#egg=acme_core",
        "Tools @ git+ssh://git@git.example/acme/Tools.git",
        'left-pad @ https://files.example/left_pad-1.0.tar.gz ; python_version >= "3"',
        "named @ https://files.example/main.zip",
    ]
    assert (found.locked, found.indexes) == (["numpy<2"], ["index.example"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_txt_as_windows_saves_it(tmp_path, encoding):
    data = "# café\r\nPillow==10.0\r\n\r\nbs4".encode(encoding)

    assert read(tmp_path, {"requirements.txt": data}).lines == ["Pillow==10.0", "bs4"]


def test_pyproject_with_uv_lock(tmp_path):
    pyproject = f"""
[project]
name = "shop"
requires-python = ">=3.12"
dependencies = ["numpy", "Acme.Core[azure]>=1"]
[project.optional-dependencies]
docs = ["sphinx"]
[dependency-groups]
dev = ["pytest"]
[tool.uv.sources]
acme-core = {{ git = "{REPOSITORY}", branch = "main" }}
"""
    lock = f"""
package = [
  {{ name = "shop", version = "0", source = {{ virtual = "." }} }},
  {{ name = "six", version = "1.16.0", source = {{ registry = "r" }} }},
  {{ name = "acme-core", version = "1", source = {{ git = "{REPOSITORY}?branch=main#abc" }} }},
  {{ name = "numpy", version = "1", source.registry = "r", resolution-markers = ["os_name<'p'"] }},
  {{ name = "numpy", version = "2", source.registry = "r", resolution-markers = ["os_name>'p'"] }},
]
"""
    unlocked = read(tmp_path, {"pyproject.toml": pyproject})
    found = read(tmp_path, {"uv.lock": lock})

    assert unlocked.lines == ["numpy", f"Acme.Core[azure] @ git+{REPOSITORY}@main"]
    assert found.lines == ["numpy", f"Acme.Core[azure] @ git+{REPOSITORY}@abc"]
    assert found.locked == ["six==1.16.0", 'numpy==1; os_name < "p"', 'numpy==2; os_name > "p"']
    assert (found.names, found.requires_python) == (["pyproject.toml", "uv.lock"], ">=3.12")


def test_poetry_with_its_lock(tmp_path):
    pyproject = f"""
[tool.poetry.dependencies]
python = "^3.9"
arrow = "^1.2"
bs4 = "*"
lxml = "5.3.0"
psycopg = {{ version = "~3.1", extras = ["binary"], platform = "linux" }}
extra = {{ version = "*", optional = true }}
core = {{ git = "{REPOSITORY}", branch = "main" }}
[tool.poetry.group.dev.dependencies]
pytest = "*"
"""
    lock = f"""
[[package]]
name = "arrow"
version = "1.3.0"
[[package]]
name = "core"
version = "1"
source = {{ type = "git", url = "{REPOSITORY}", reference = "main", resolved_reference = "abc" }}
"""
    found = read(tmp_path, {"pyproject.toml": pyproject, "poetry.lock": lock})

    assert found.lines == [
        "arrow<2.0,>=1.2",
        "bs4",
        "lxml==5.3.0",
        'psycopg[binary]<3.2,>=3.1; sys_platform == "linux"',
        f"core @ git+{REPOSITORY}@abc",
    ]
    assert (found.locked, found.requires_python) == (["arrow==1.3.0"], ">=3.9,<4.0")


def test_pipfile_with_its_lock(tmp_path):
    pipfile = """
[packages]
pytz = "*"
errors = "1.0.0"
pywin32 = { version = ">=300", sys_platform = "== 'win32'" }
core = { git = "git@git.example:acme/core.git", ref = "main", extras = ["azure"] }
[dev-packages]
pytest = "*"
[requires]
python_version = "3.11"
"""
    lock = {
        "default": {
            "pytz": {"version": "==2024.1"},
            "core": {"git": "git@git.example:acme/core.git", "ref": "abc"},
        },
        "develop": {"pytest": {"version": "==8.0"}},
    }
    files = {"Pipfile": pipfile, "Pipfile.lock": json.dumps(lock), "pyproject.toml": "[tool.black]"}

    found = read(tmp_path, files)

    assert found.lines == [
        "pytz",
        "errors==1.0.0",
        'pywin32>=300; sys_platform == "win32"',
        "core[azure] @ git+ssh://git@git.example/acme/core.git@abc",
    ]
    assert (found.locked, found.requires_python) == (["pytz==2024.1"], "==3.11.*")


@pytest.mark.parametrize(
    "config",
    [
        "project: 1\nrequirements:\n  file: deploy/cloud.txt",
        "requirements_file: deploy/cloud.txt",
        "projects:\n  default:\n    id: 1\n    requirements:\n      file: deploy/cloud.txt",
    ],
)
def test_scrapinghub_yml_names_the_file(tmp_path, config):
    files = {"scrapinghub.yml": config, "deploy/cloud.txt": "bs4", "requirements.txt": "pytest"}

    found = read(tmp_path, files)

    assert (found.lines, found.names) == (["bs4"], ["scrapinghub.yml", "cloud.txt"])


def test_the_first_file_that_lists_a_library_is_used_unless_another_is_chosen(tmp_path):
    files = {
        "pyproject.toml": '[project]\nrequires-python = "<3.10"\ndependencies = []',
        "scrapinghub.yml": "stacks:\n  default: scrapy:2.5",
        "requirements.txt": "bs4",
        "other.txt": "arrow",
    }

    found = read(tmp_path, files)

    assert (found.lines, found.requires_python) == (["bs4"], "<3.10")
    assert read(tmp_path, {}, tmp_path / "other.txt").lines == ["arrow"]


def test_a_file_above_the_project_counts_only_within_its_repository(tmp_path):
    write(tmp_path, {"requirements.txt": "bs4"})
    assert read(tmp_path / "crawler", {}).lines == []

    git(tmp_path, "init", "-q")
    assert read(tmp_path / "crawler", {}).lines == ["bs4"]


def test_the_project_as_its_own_requirement_means_its_dependencies(tmp_path):
    pyproject = (
        '[project]\ndependencies = ["bs4"]\noptional-dependencies = {a = ["one"], b = ["two"]}'
    )
    files = {"pyproject.toml": pyproject, "all.txt": "-e .[b]\narrow"}

    assert read(tmp_path, files, tmp_path / "all.txt").lines == ["bs4", "two", "arrow"]


def test_a_file_may_be_both_constraints_and_requirements(tmp_path):
    found = read(tmp_path, {"requirements.txt": "-c base.txt\n-r base.txt", "base.txt": "bs4==1"})

    assert found.lines == found.locked == ["bs4==1"]


@pytest.mark.long
def test_a_setup_py_that_only_asks_for_scrapy_gives_way(tmp_path):
    setup = "from setuptools import setup\nsetup(packages=['shop'], install_requires=['Scrapy'])"

    found = read(tmp_path, {"setup.py": setup, "requirements.txt": "-e .\npymongo"})

    assert found.lines == ["Scrapy", "pymongo"]


@pytest.mark.long
def test_poetry_libraries_that_require_their_neighbours_are_all_shipped(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_BUILD_ISOLATION", "0")  # pip reads 0 as no isolation
    backend = '[build-system]\nrequires = []\nbuild-backend = "poetry.core.masonry.api"\n'
    for name, needs in {"upper": 'lower = {path = "../lower"}', "lower": 'bs4 = "*"'}.items():
        about = (
            f'[tool.poetry]\nname = "{name}"\nversion = "1"\n[tool.poetry.dependencies]\n{needs}'
        )
        write(tmp_path / name, {"pyproject.toml": backend + about, f"{name}/build/__init__.py": ""})
    pyproject = 'project.dependencies = ["upper"]\ntool.poetry.dependencies.upper.path = "../upper"'
    root = project(tmp_path / "crawler", {"pyproject.toml": pyproject})

    contents = gather(Checkout.read(root), None, None)

    assert list(map(str, contents.dependencies.requirements)) == ["bs4"]
    assert {"upper/build/__init__.py", "lower/build/__init__.py"} <= contents.files.keys()


@pytest.mark.long
def test_a_local_library_is_shipped_and_never_asked_of_an_index(tmp_path):
    needs = ["bs4", 'arrow; extra == "dates"', 'sphinx; extra == "docs"']
    wheel = build_wheel(tmp_path, "gadget", "1.0", requires=needs)
    root = project(tmp_path / "crawler", {"requirements.txt": f"../{wheel.name}[dates]"})

    contents = gather(Checkout.read(root), None, None)

    assert sorted(map(str, contents.dependencies.requirements)) == ["arrow", "bs4"]
    assert b"VERSION = '1.0'" in contents.files["gadget/__init__.py"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"requirements.txt": "bs4\nscrapy=2.11"}, "requirements.txt, line 2, cannot be read"),
        ({"requirements.txt": "-r gone.txt"}, "gone.txt cannot be read: No such file"),
        ({"requirements.txt": "-e ../gone"}, "local library .*gone, which is missing"),
        ({"requirements.txt": "-r https://me:hunter2@a.example/b"}, "names a URL; [a-z ]+$"),
        ({"pyproject.toml": "tool.uv.sources.lib.workspace = true"}, "run `uv lock`"),
        ({"pyproject.toml": "[project\n"}, "pyproject.toml cannot be read: .*line 1"),
        ({"pyproject.toml": "project.dependencies = [1]"}, "pyproject.toml cannot be read"),
        ({"Pipfile": "[packages]\na='*'", "Pipfile.lock": "<<<<<<< HEAD"}, "Pipfile.lock cannot"),
        ({"scrapinghub.yml": "apikey: hunter2: ["}, "scrapinghub.yml, line 1, is not valid YAML$"),
        ({"scrapinghub.yml": "- 1"}, "scrapinghub.yml cannot be read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, files, words):
    with pytest.raises(InvalidError, match=words):
        read(tmp_path, files)


PIECES = [*"@;#\\[]=<./ \n", "-e ", "-c ", "git+", "https://", "egg=", "bs4", "==1", "os_name", "'"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=10))
def test_any_requirements_file_is_read_into_valid_lines_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "requirements.txt"
    path.write_text("".join(pieces))

    with suppress(InvalidError):
        for each in requirements_txt.read(path).requirements:
            assert str(type(each)(str(each))) == str(each)
