"""Uploads eggs to the scheduler, and builds the egg of the built-in spiders."""

import hashlib
from pathlib import Path
from typing import Any

from urllib3 import encode_multipart_formdata

import crawlplatform
from crawlplatform.client import Client
from crawlplatform.errors import NotFoundError
from scheduler.zip_files import zip_files

BUILT_IN = "crawlplatform"
BUILT_IN_PREFIX = "builtin-"
UPLOAD_SECONDS = 600
METADATA = {
    "EGG-INFO/PKG-INFO": b"Metadata-Version: 2.1\nName: crawlplatform\nVersion: 0\n",
    "EGG-INFO/entry_points.txt": b"[scrapy]\nsettings = crawlplatform.settings\n",
    # A node of version 0.1.0 lacks these, and installs them. Any later node has them.
    "EGG-INFO/requires.txt": (
        b"ada-url>=4,<5\nchardet>=7.8,<8\nmarkdownify>=1.2,<2\nsocksio>=1,<2\ntrafilatura>=2.4,<3\n"
    ),
}


def upload(client: Client, project: str, version: str, egg: bytes, **options: bool) -> Any:
    """Deploy an egg. ``options`` are those of ``scheduler.services.deploy.DeployOptions``."""
    form: dict[str, Any] = {"project": project, "version": version, "egg": ("project.egg", egg)}
    body, kind = encode_multipart_formdata(form | {key: str(on) for key, on in options.items()})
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
    return zip_files(files | METADATA)
