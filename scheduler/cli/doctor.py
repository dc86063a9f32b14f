"""`crawlctl doctor`, which checks this machine, its connection and the cluster."""

import os
import shutil
import socket
import stat
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from crawlplatform import __version__
from crawlplatform.client import Client
from crawlplatform.cluster_file import DEFAULT_FOLDER, find_cluster
from crawlplatform.engines.browser.executable import system_chromium
from crawlplatform.errors import CrawlError, ForbiddenError, ServerError, UnavailableError
from scheduler.cli.connection import AsJson, Folder, api
from scheduler.cli.output import show_table
from scheduler.policy.units import show_duration, show_size

if TYPE_CHECKING:
    from scheduler.policy.diagnosis import Check

MAX_CLOCK_SKEW = timedelta(seconds=30)
LOW_DISK_BYTES = 2**30


def doctor(folder: Folder = None, as_json: AsJson = False) -> None:
    """Check this machine and the cluster, and say how to fix what is wrong."""
    checks = [*_machine(folder or DEFAULT_FOLDER), *_cluster(folder)]
    rows = ((each.level, each.name, f"{each.finding}\n{each.mend}".strip()) for each in checks)
    results = [each.model_dump() for each in checks]
    show_table(results, ("", "check", "finding"), rows, as_json=as_json)
    raise typer.Exit(any(each.level == "error" for each in checks))


def _machine(folder: Path) -> Iterator["Check"]:
    from scheduler.config import Config
    from scheduler.node.pidfile import local_nodes
    from scheduler.policy.diagnosis import error, ok, warning

    try:
        Config.from_environment()
        yield ok("settings", f"crawlplatform {__version__} accepts this shell's settings.")
    except CrawlError as fault:
        yield error("settings", str(fault), "Correct or unset that variable.")
    if path := system_chromium():
        yield ok("browser", f"Chromium is at {path}.")
    else:
        finding = f"{socket.gethostname()} has no system Chromium. Only a node needs one."
        yield warning("browser", finding, "Install chromium, or run `playwright install chromium`.")
    if not folder.is_dir():
        return
    if (free := shutil.disk_usage(folder).free) < LOW_DISK_BYTES:
        fix = "Free some disk space, or keep less data."
        yield warning("folder", f"{folder} has {show_size(free)} free.", fix)
    if os.name == "posix" and _exposes_data(folder):
        finding = f"Any user of this machine may enter {folder}."
        yield warning("folder", finding, f"Run `chmod o-rwx {folder}`.")
    for node, problem in local_nodes(folder):
        if problem:
            yield error("folder", f"{node.name} is down. {problem}", "Start it again.")


def _exposes_data(folder: Path) -> bool:
    """An open folder is harmless if it holds only private ones, as `.crawl` holds `node`."""

    def is_open(path: Path) -> bool:
        return bool(path.stat().st_mode & (stat.S_IROTH | stat.S_IXOTH))

    if not is_open(folder):
        return False
    try:
        return any(not each.is_dir() or is_open(each) for each in folder.iterdir())
    except OSError:  # it can be entered, but not listed
        return True


def _cluster(folder: Path | None) -> Iterator["Check"]:
    from crawlplatform.replies import parse_reply
    from scheduler.policy.diagnosis import ClusterLiveness, error, ok, warning

    try:
        access = find_cluster(folder)
    except CrawlError as fault:
        finding, _, fix = str(fault).partition("; ")
        yield error("connection", f"{finding}.", f"To fix it, {fix}.")
        return
    working = []
    for url in access.urls:
        try:
            reply = Client([url], access.token, timeout=10).get(api("pulse"))
            skew = abs(parse_reply(ClusterLiveness, reply).now - datetime.now(UTC))
        except UnavailableError as fault:
            yield error("connection", str(fault), "Start what is down, or correct CRAWL_URL.")
        except ServerError as fault:
            yield error(
                "connection", f"{url}: {fault}", "Check CRAWL_URL, and the scheduler's log."
            )
        except CrawlError as fault:
            yield error("connection", f"{url} says: {fault}", "Check CRAWL_URL and CRAWL_TOKEN.")
        else:
            working.append(url)
            yield ok("connection", f"{url} answers, and accepts the token.")
    if not working:
        return
    if skew > MAX_CLOCK_SKEW:
        finding = f"This machine's clock differs from the database's by {show_duration(skew)}."
        yield warning("clock", finding, "Turn on NTP for both. Schedules use the database's clock.")
    yield from _scheduler_checks(Client(working, access.token))


def _scheduler_checks(client: Client) -> Iterator["Check"]:
    from crawlplatform.replies import parse_reply
    from scheduler.policy.diagnosis import Check, error, warning

    try:
        for each in client.get(api("diagnosis"))["results"]:
            yield parse_reply(Check, each)
    except ForbiddenError:
        finding = "This token cannot see the cluster."
        yield warning("connection", finding, "Use a read token to run the remaining checks.")
    except CrawlError as fault:
        yield error(
            "connection", f"The cluster's checks failed: {fault}", "Read the scheduler's log."
        )
