"""cluster.json, through which commands find the cluster that `crawlctl up` is running."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from crawlplatform.client import parse_urls
from crawlplatform.errors import InvalidError, NotFoundError

DEFAULT_FOLDER = Path(".crawl")
FILE_NAME = "cluster.json"


@dataclass(frozen=True)
class Access:
    urls: list[str]
    token: str = field(repr=False)


def find_cluster(folder: Path | None) -> Access:
    """In the given folder; else by CRAWL_URL; else in the nearest .crawl, here or above."""
    url, token = os.environ.get("CRAWL_URL"), os.environ.get("CRAWL_TOKEN", "").strip()
    if folder is not None:
        return _read(folder / FILE_NAME)
    if url:
        if not token:
            raise InvalidError("CRAWL_URL is set but CRAWL_TOKEN is not; set it to your token")
        return Access(parse_urls(url), token)
    here = Path.cwd()
    places = [place / DEFAULT_FOLDER / FILE_NAME for place in (here, *here.parents)]
    found = _read(next((path for path in places if path.exists()), places[0]))
    return Access(found.urls, token or found.token)


def _read(path: Path) -> Access:
    try:
        entry = json.loads(path.read_bytes())
        return Access(entry["urls"], entry["token"])
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(
            f"no cluster is running in {path.parent}; start one with `crawlctl up`, "
            "name its folder with --dir, or set CRAWL_URL and CRAWL_TOKEN"
        ) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InvalidError(f"{path} cannot be read ({error}); restart `crawlctl up`") from None
