"""Runs one project under plain ``scrapy crawl`` and as a job, and collects what each run did.

A project is one file of tests/projects/features, with its settings, its components and a spider
called "it".
"""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.support.cluster import run
from tests.support.eggs import PROJECTS, entry_points, unzipped, zipped

# The user agent and ROBOTSTXT_OBEY are set, as in the project that `scrapy startproject` makes.
USUAL_SETTINGS = 'USER_AGENT = "shop-bot"\nROBOTSTXT_OBEY = True\n'
SETTINGS = """
from project.feature import *

SPIDER_MODULES = ["project.feature"]
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
FEEDS = globals().get("FEEDS", {}) | {"items.jsonl": {"format": "jsonlines"}}
STATS_CLASS = "project.stats.SavedStats"
"""
STATS = """
import json, pathlib
from scrapy.statscollectors import MemoryStatsCollector

class SavedStats(MemoryStatsCollector):
    def close_spider(self, reason=None):
        pathlib.Path("stats.json").write_text(json.dumps(self.get_stats(), default=str))
"""
# The project's source, and Scrapy's own folder, whose HTTP cache holds times.
UNCOMPARED_FILES = ("project/", "scrapy.cfg", ".scrapy/")
# These depend on time, the machine or the folder's path, or are the platform's own.
UNCOMPARED_STATS = (
    *("start_time", "finish_time", "elapsed_time_seconds", "items_per_minute"),
    *("responses_per_minute", "memusage/", "log_count/DEBUG", "log_count/INFO", "crawl/"),
    "downloader/request_bytes",
)


@dataclass
class Run:
    items: list[dict]
    """For a job, the items that the scheduler has stored."""
    feed: list[dict]
    files: dict[str, bytes]
    requests: list
    stats: dict
    log: str


def run_both(feature, web, cluster, folder, *, args=(), settings=(), usual_settings=True):
    """Return the plain run and the job's. They crawl the same addresses, one after the other."""
    sources = _sources(feature, web, USUAL_SETTINGS if usual_settings else "")
    with ThreadPoolExecutor() as pool:
        deployed = pool.submit(
            cluster.api.deploy, feature, zipped(sources | entry_points("project"))
        )
        plain = _run_plain(sources, web, folder, dict(args), dict(settings))
        deployed.result()
    return plain, _run_job(feature, web, cluster, dict(args), dict(settings))


def files_of_job(api, job):
    """Download the job's files, as a user would."""
    packed = api.send("GET", f"/api/jobs/{job['id']}/files.zip").data
    return unzipped(packed)


def in_any_order(items):
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))


def _sources(feature, web, usual_settings):
    source = (PROJECTS / "features" / f"{feature}.py").read_text(encoding="utf-8")
    for name, url in web.urls.items():
        source = source.replace(name, url)
    return {
        "project/__init__.py": "",
        "project/feature.py": source,
        "project/settings.py": usual_settings + SETTINGS,
        "project/stats.py": STATS,
    }


def _run_plain(sources, web, folder, args, settings):
    sources = sources | {"scrapy.cfg": "[settings]\ndefault = project.settings\n"}
    (folder / "project").mkdir()
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")
    options = [f"-a{name}={value}" for name, value in args.items()]
    options += [f"-s{name}={value}" for name, value in settings.items()]
    web.reset()
    done = run("scrapy", "crawl", "it", *options, cwd=folder)
    print(done.stderr)  # pytest shows it if the test fails
    assert (done.returncode, "crawlplatform." in done.stderr) == (0, False)
    return _collect(_files_in(folder), web, done.stderr)


def _run_job(feature, web, cluster, args, settings):
    web.reset()
    job = cluster.api.finish("it", project=feature, args=args, settings=settings)
    print(log := cluster.api.log(job["id"]))
    result = _collect(files_of_job(cluster.api, job), web, log)
    result.items = in_any_order(cluster.api.items(job["id"]))
    return result


def _collect(files, web, log):
    feed = in_any_order(map(json.loads, files.pop("items.jsonl").splitlines()))
    stats = json.loads(files.pop("stats.json"))
    stats = {name: each for name, each in stats.items() if not name.startswith(UNCOMPARED_STATS)}
    return Run(feed, feed, files, web.received, stats, log)


def _files_in(folder):
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in paths.items()
        if path.is_file() and not name.startswith(UNCOMPARED_FILES)
    }
