"""Serves the stylesheets, the script and the icon, at URLs that change with their content."""

from functools import cache
from hashlib import sha256
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

router = APIRouter()

TYPES = {
    "dashboard.css": "text/css",
    "data.css": "text/css",
    "dashboard.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


@router.get("/static/{name}")
async def get_asset(name: str, v: str = "") -> Response:
    if name not in TYPES:
        raise HTTPException(404)
    # During an upgrade, a page from one replica may ask another replica for its files, so only the
    # matching version is cached.
    cache_forever = (
        {"Cache-Control": "max-age=31536000, immutable"} if v == _version(name) else None
    )
    return Response(_content(name), media_type=TYPES[name], headers=cache_forever)


def url_of(name: str) -> str:
    return f"/static/{name}?v={_version(name)}"


@cache
def _content(name: str) -> bytes:
    return (files("scheduler.dashboard") / "static" / name).read_bytes()


@cache
def _version(name: str) -> str:
    return sha256(_content(name)).hexdigest()[:10]
