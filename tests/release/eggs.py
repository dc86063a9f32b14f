"""The two kinds of egg: one that uses the node's runtime, and one that carries its own."""

import shutil
import zipfile
from pathlib import Path

SPIDERS = Path(__file__).with_name("spiders.py")
PROJECT_FILES = {
    "scrapy.cfg": "[settings]\ndefault = shop.settings\n[deploy]\nproject = shop\n",
    "shop/__init__.py": "",
    "shop/settings.py": "SPIDER_MODULES = ['shop.spiders']\n",
}


def ordinary_project(folder):
    """Write the Scrapy project "shop", for `crawlctl deploy` to build."""
    (folder / "shop").mkdir(parents=True)
    for name, text in PROJECT_FILES.items():
        (folder / name).write_text(text)
    shutil.copy(SPIDERS, folder / "shop")
    return folder


def built_in_egg(version, path):
    """Write a version's built-in project as an egg, with the tests' spiders added."""
    with zipfile.ZipFile(path, "w") as egg:
        for file in (version.source / "crawlplatform").rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                egg.write(file, file.relative_to(version.source))
        egg.write(SPIDERS, "crawlplatform/spiders/release_tests.py")
        egg.writestr("EGG-INFO/entry_points.txt", "[scrapy]\nsettings = crawlplatform.settings\n")
    return path
