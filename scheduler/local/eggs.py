"""Builds eggs and uploads them to the scheduler."""

import configparser
import hashlib
import io
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from urllib3 import encode_multipart_formdata

import crawlplatform
from crawlplatform.client import Client
from crawlplatform.errors import InvalidError, NotFoundError

BUILT_IN = "crawlplatform"
BUILT_IN_PREFIX = "builtin-"
UPLOAD_SECONDS = 600
METADATA = {
    "EGG-INFO/PKG-INFO": b"Metadata-Version: 2.1\nName: crawlplatform\nVersion: 0\n",
    "EGG-INFO/entry_points.txt": b"[scrapy]\nsettings = crawlplatform.settings\n",
}


def upload(
    client: Client, project: str, version: str, egg: bytes, *, candidate: bool = False
) -> Any:
    form: dict[str, Any] = {"project": project, "version": version, "egg": ("project.egg", egg)}
    body, kind = encode_multipart_formdata(form | {"candidate": str(candidate)})
    return client.send(
        "POST", "/addversion.json", body=body, content_type=kind, timeout=UPLOAD_SECONDS, once=True
    ).json()


def ensure_built_in(client: Client) -> None:
    """Deploy the installed package, unless it is deployed or a user's release is active."""
    egg = built_in_egg()
    version = BUILT_IN_PREFIX + hashlib.sha256(egg).hexdigest()[:10]
    try:
        releases = client.get(f"/api/projects/{BUILT_IN}/releases")["results"]
    except NotFoundError:
        releases = []
    replaced = any(
        each["active"] and not each["version"].startswith(BUILT_IN_PREFIX) for each in releases
    )
    if not replaced and version not in (each["version"] for each in releases):
        upload(client, BUILT_IN, version, egg)


def built_in_egg() -> bytes:
    """Pack the installed package as an egg. The same files always give the same bytes."""
    package = Path(crawlplatform.__file__).parent
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted((files | METADATA).items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def build(folder: Path) -> bytes:
    """Build a Scrapy project's egg, exactly as scrapyd-deploy does."""
    with tempfile.TemporaryDirectory() as scratch:
        egg = Path(scratch) / "project.egg"
        command = [sys.executable, "-m", "scrapyd_client.deploy", "--build-egg", str(egg)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise InvalidError(
                f"the egg of {folder} could not be built; "
                "run `scrapyd-deploy --debug --build-egg test.egg` there to see why"
            )
        return egg.read_bytes()


def project_name(folder: Path) -> str | None:
    config = configparser.ConfigParser(interpolation=None)
    try:
        config.read_string((folder / "scrapy.cfg").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, configparser.Error) as error:
        raise InvalidError(
            f"{folder} has no readable scrapy.cfg ({error}); name a Scrapy project or an egg"
        ) from None
    return config.get("deploy", "project", fallback=None)
