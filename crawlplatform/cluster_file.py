"""Reads cluster.json, which tells clients how to reach the cluster that `crawlctl up` runs."""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from crawlplatform.client import parse_urls
from crawlplatform.errors import InvalidError, NotFoundError

DEFAULT_FOLDER = Path(".crawl")
FILE_NAME = "cluster.json"


@dataclass(frozen=True)
class ClusterAccess:
    urls: list[str]
    token: str = field(repr=False)
    public_urls: list[str]  # the schedulers' addresses as other machines see them


def find_cluster(
    folder: Path | None, token: str | None = None, *, option: str = "--dir"
) -> ClusterAccess:
    """Use the given folder, or else CRAWL_URL, or else the nearest .crawl here or above.

    ``token`` takes the place of CRAWL_TOKEN. ``option`` is how the caller's user gives a folder.
    """
    url, token = os.environ.get("CRAWL_URL"), token or os.environ.get("CRAWL_TOKEN", "").strip()
    if folder is not None:
        return _read(folder / FILE_NAME, option)
    if url:
        if not token:
            raise InvalidError("CRAWL_URL is set but CRAWL_TOKEN is not; set it to your token")
        return ClusterAccess(parse_urls(url), token, parse_urls(url))
    found = _read(nearest_folder(FILE_NAME) / FILE_NAME, option)
    return replace(found, token=token or found.token)


def nearest_folder(containing: str) -> Path:
    places = [place / DEFAULT_FOLDER for place in (Path.cwd(), *Path.cwd().parents)]
    return next((place for place in places if (place / containing).exists()), places[0])


def _read(path: Path, option: str) -> ClusterAccess:
    try:
        entry = json.loads(path.read_bytes())
        return ClusterAccess(entry["urls"], entry["token"], entry["public_urls"])
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(
            f"no cluster is running in {path.parent}; start one with `crawlctl up`, "
            f"name its folder with {option}, or set CRAWL_URL and CRAWL_TOKEN"
        ) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InvalidError(f"{path} cannot be read ({error}); restart `crawlctl up`") from None
