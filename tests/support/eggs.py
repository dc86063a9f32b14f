import io
import zipfile
from pathlib import Path

PROJECTS = Path(__file__).parent.parent / "projects"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unzipped(egg):
    with zipfile.ZipFile(io.BytesIO(egg)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def entry_points(package):
    return {"EGG-INFO/entry_points.txt": f"[scrapy]\nsettings = {package}.settings\n"}


def project_egg(name):
    """One of tests/projects, without the cost of setuptools."""
    root = PROJECTS / name
    files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.py")}
    return zipped(files | entry_points(name))


def tiny_egg(*, yields=1, preamble="", package="tiny"):
    """A project whose one spider, "one", yields one item."""
    spider = f"""
import scrapy
{preamble}
class One(scrapy.Spider):
    name = "one"
    async def start(self):
        yield {{"value": {yields!r}}}
"""
    files = {
        f"{package}/__init__.py": "",
        f"{package}/settings.py": f"SPIDER_MODULES = ['{package}.spiders']",
        f"{package}/spiders.py": spider,
    }
    return zipped(files | entry_points(package))
