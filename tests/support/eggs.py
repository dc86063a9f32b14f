"""Builds eggs and Python packages for tests to deploy."""

import io
import zipfile
from pathlib import Path

import markupsafe._speedups
from packaging.tags import sys_tags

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
    """Build the egg of a project in tests/projects. This is much quicker than setuptools."""
    root = PROJECTS / name
    files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.py")}
    return zipped(files | entry_points(name))


def tiny_egg(*, yields=1, preamble="", package="tiny", requires=None):
    """Build the egg of a project with a single spider, "one", which yields one item."""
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
    if requires:
        files["EGG-INFO/requires.txt"] = requires
    return zipped(files | entry_points(package))


def build_wheel(folder, name, version, *, requires=()):
    """Build a wheel whose package has ``VERSION`` and a C extension copied from MarkupSafe."""
    about = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    extension = Path(markupsafe._speedups.__file__)
    files = {
        f"{name}/__init__.py": f"from . import _speedups\nVERSION = {version!r}",
        f"{name}/{extension.name}": extension.read_bytes(),
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n",
        f"{about}/RECORD": "",
    }
    wheel = folder / f"{name}-{version}-{next(iter(sys_tags()))}.whl"
    wheel.write_bytes(zipped(files))
    return wheel


def build_sdist(folder, name, version):
    """Build a source distribution. It includes its build backend, so pip needs no index."""
    wheel = build_wheel(folder, name, version)
    files = {
        "pyproject.toml": '[build-system]\nrequires=[]\nbuild-backend="own"\nbackend-path=["."]',
        "own.py": "import shutil\ndef build_wheel(to, *_, **__):\n"
        f"    shutil.copy({wheel.name!r}, to)\n    return {wheel.name!r}",
        wheel.name: wheel.read_bytes(),
    }
    wheel.unlink()
    inside = {f"{name}-{version}/{path}": content for path, content in files.items()}
    (folder / f"{name}-{version}.zip").write_bytes(zipped(inside))
