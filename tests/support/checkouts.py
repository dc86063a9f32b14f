"""Writes small Scrapy projects to disk, as their owners would have them."""

import os
import subprocess

SPIDER = """
import scrapy
class One(scrapy.Spider):
    name = "one"
    async def start(self):
        {setup}
        yield {{"value": {value}}}
"""
GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **dict.fromkeys(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"], "test"),
    **dict.fromkeys(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"], "test@example.com"),
}


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def project(folder, files=None, *, value="1", setup="pass"):
    """Write the project "shop". Its spider "one" runs ``setup`` and yields the code ``value``."""
    usual = {
        "scrapy.cfg": "[settings]\ndefault = shop.settings\n[deploy]\nproject = shop\n",
        "shop/__init__.py": "",
        "shop/settings.py": "SPIDER_MODULES = ['shop.spiders']\nROBOTSTXT_OBEY = True\n",
        "shop/spiders.py": SPIDER.format(value=value, setup=setup),
    }
    return write(folder, usual | (files or {}))


def git(folder, *arguments):
    env = os.environ | GIT_VARIABLES
    return subprocess.check_output(["git", *arguments], cwd=folder, env=env, text=True).strip()


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
