"""Tells links to files from links to pages that are only named like files.

/Node.js and /wiki/File:Map.png are pages, and only the server can say so. Asking it about every
image would multiply a crawl's requests, so a few links stand for all that are named alike.
"""

import re
from collections import Counter

from scrapy import Request
from scrapy.exceptions import StopDownload
from scrapy.http import Headers
from scrapy.linkextractors import IGNORED_EXTENSIONS

from crawlplatform.extract.content_type import may_be_html
from crawlplatform.responses import header

SAMPLE_SIZE = 3
PAGES_ONLY = "pages_only"  # a meta key: do not download the body of anything else
# Pages are often named with these, after a program or a domain, so each such link is requested.
CHECKED_EXTENSIONS = frozenset({"ai", "au", "bat", "css", "js", "ps", "py", "qt", "rb", "sh"})
SAMPLED_EXTENSIONS = frozenset(IGNORED_EXTENSIONS) - CHECKED_EXTENSIONS - {"rss"}
GROUPING_FOLDERS = 4
PARAMETER_NAME = re.compile(r"[?&]([^=&]*)=")
NUMBER = re.compile(r"\d+")


def extension_of(url: str) -> str:
    name = url.partition("?")[0].partition(";")[0].rpartition("/")[2]
    return name.rpartition(".")[2].lower() if "." in name else ""


def is_named_like_file(url: str) -> bool:
    return extension_of(url) in CHECKED_EXTENSIONS | SAMPLED_EXTENSIONS


def group_of(url: str) -> str:
    """Return what a link shares with those that are served in the same way."""
    _, _, host, *folders, name = url.partition("?")[0].split("/")
    start = NUMBER.sub("0", "/".join(folders[:GROUPING_FOLDERS]))
    has_namespace = ":" in name or "%3a" in name.lower()  # as in a wiki's File:Map.png
    parameters = "&".join(PARAMETER_NAME.findall(url))
    return f"{host}/{start}/{':' if has_namespace else ''}*.{extension_of(url)}?{parameters}"


class FileGroups:
    def __init__(self) -> None:
        self._files: Counter[str] = Counter()
        self._pages: set[str] = set()

    def record(self, url: str, *, is_page: bool) -> None:
        if is_page:
            self._pages.add(group_of(url))
        else:
            self._files[group_of(url)] += 1

    def has_pages(self, group: str) -> bool:
        return group in self._pages

    def has_only_files(self, group: str) -> bool:
        return group not in self._pages and self._files[group] >= SAMPLE_SIZE


def stop_unless_page(headers: Headers, request: Request) -> None:
    """Handles Scrapy's ``headers_received`` signal."""
    if request.meta.get(PAGES_ONLY) and not may_be_html(header(headers, "Content-Type")):
        raise StopDownload(fail=False)
