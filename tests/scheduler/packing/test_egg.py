import os

import pytest

from crawlplatform.errors import InvalidError, TooLargeError
from scheduler.packing import egg
from scheduler.packing.checkout import Checkout
from scheduler.packing.contents import gather
from scheduler.policy import eggs
from scheduler.zip_files import unzip_files
from tests.support.checkouts import project, snapshot, write
from tests.support.cluster import ROOT

SETUP_PY = """
from setuptools import setup
setup(
    name="shop", version="1", packages=["shop"], package_data={"shop": ["key.pem"]},
    install_requires=["bs4>=0"], extras_require={"dev": ["pytest"]}, python_requires=">=3.8",
    entry_points={"scrapy": ["settings = shop.production"], "shop.Plugins": ["Cap = shop:Cap"]},
)
"""


def pack(folder, settings=None, **patterns):
    return egg.pack(gather(Checkout.read(folder, **patterns), settings, None))


def settings_of(packed):
    return eggs.settings_module(unzip_files(packed)[eggs.ENTRY_POINTS])


def test_the_same_folder_gives_the_same_valid_egg_from_any_subfolder(tmp_path):
    packed = pack(project(tmp_path, {"requirements.txt": "bs4"}))
    os.utime(tmp_path / "shop/spiders.py", (0, 0))

    eggs.check_egg(packed)
    assert pack(tmp_path / "shop") == packed
    assert eggs.read_metadata(packed).requirements == ["bs4"]
    assert settings_of(packed) == "shop.settings"
    assert settings_of(pack(tmp_path, "shop.staging")) == "shop.staging"


def test_what_setup_py_declares_is_kept_and_it_leaves_nothing_behind(tmp_path):
    files = {"setup.py": SETUP_PY, ".gitignore": "*.pem", "shop/key.pem": "", "words.txt": ""}
    before = snapshot(project(tmp_path, files | {"requirements.txt": "pytest"}))

    packed = pack(tmp_path)

    assert snapshot(tmp_path) == before
    about, files = eggs.read_metadata(packed), unzip_files(packed)
    assert (about.requirements, about.requires_python) == (["bs4>=0"], ">=3.8")
    assert {"shop/key.pem", "words.txt"} <= files.keys()
    assert settings_of(packed) == "shop.production"
    assert b"Cap = shop:Cap" in files[eggs.ENTRY_POINTS]


def test_a_setup_py_that_fails_shows_why_and_can_be_left_out(tmp_path):
    project(tmp_path, {"setup.py": "import pbr_gone"})

    with pytest.raises(InvalidError, match=r"(?s)--exclude /setup.py.*No module named 'pbr_gone'"):
        pack(tmp_path)
    assert "setup.py" not in unzip_files(pack(tmp_path, exclude=["/setup.py"]))


def test_a_script_that_would_hide_a_library_is_left_out(tmp_path):
    scripts = ["queue.py", "OpenSSL.py", "pymongo.py", "helpers.py", "a:b.txt"]
    project(tmp_path, dict.fromkeys(scripts, "") | {"requirements.txt": "PyMongo"})

    assert unzip_files(pack(tmp_path)).keys() & scripts == {"helpers.py", "a:b.txt"}


def test_a_name_that_is_not_utf8_is_refused(tmp_path):
    project(tmp_path, {os.fsdecode(b"caf\xe9.csv"): ""})

    with pytest.raises(InvalidError, match=r"caf.*is not UTF-8"):
        pack(tmp_path)


def test_code_under_src_is_importable(tmp_path):
    files = {"scrapy.cfg": "[settings]\ndefault=shop.settings", "src/shop/settings.py": ""}

    assert "shop/settings.py" in unzip_files(pack(write(tmp_path, files)))


def test_a_project_that_is_too_large_is_refused_with_its_largest_parts(tmp_path):
    with (project(tmp_path) / "dump.json").open("wb") as file:
        file.truncate(eggs.MAX_UNPACKED_BYTES)

    with pytest.raises(TooLargeError, match=r"largest are dump.json \(512MB\).*--exclude"):
        pack(tmp_path)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (None, "no readable scrapy.cfg"),
        ("[deploy]", "names no settings"),
        ("a = hunter2", "headers.$"),
    ],
)
def test_a_folder_that_is_no_project_is_refused(tmp_path, config, words):
    write(tmp_path, {"scrapy.cfg": config} if config else {})

    with pytest.raises(InvalidError, match=words):
        pack(tmp_path)


@pytest.mark.long
def test_this_repositorys_egg_holds_crawlplatform_alone():
    names = unzip_files(pack(ROOT))

    assert {name.split("/")[0] for name in names} == {"crawlplatform", "setup.py", "EGG-INFO"}
