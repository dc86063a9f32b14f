"""`crawlctl doctor`: this machine, its way to the cluster, and what a scheduler sees."""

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
from crawlplatform.engines.browser.executable import system_chromium
from crawlplatform.errors import CrawlError, ForbiddenError, UnavailableError
from scheduler.cli.connection import AsJson, Folder, api
from scheduler.cli.output import show_table
from scheduler.local.address_book import DEFAULT_FOLDER, find_cluster
from scheduler.policy.units import show_duration, show_size

if TYPE_CHECKING:
    from scheduler.policy.diagnosis import Check

MOST_SKEW = timedelta(seconds=30)
LITTLE_DISK = 2**30


def doctor(folder: Folder = None, as_json: AsJson = False) -> None:
    """Check this machine and the cluster, and say how to mend what is wrong."""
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
        yield ok("settings", f"crawlplatform {__version__} accepts those of this shell.")
    except CrawlError as fault:
        yield error("settings", str(fault), "Mend or unset that variable.")
    if path := system_chromium():
        yield ok("browser", f"It is {path}.")
    else:
        finding = f"{socket.gethostname()} has no Chromium of its own, which only a node needs."
        yield warning("browser", finding, "Install chromium, or run `playwright install chromium`.")
    if not folder.is_dir():
        return
    if (free := shutil.disk_usage(folder).free) < LITTLE_DISK:
        yield warning("folder", f"{folder} has {show_size(free)} free.", "Make room, or keep less.")
    if os.name == "posix" and folder.stat().st_mode & (stat.S_IROTH | stat.S_IXOTH):
        finding = f"Any user of this machine may enter {folder}."
        yield warning("folder", finding, f"Run `chmod o-rwx {folder}`.")
    for node, trouble in local_nodes(folder):
        if trouble:
            yield error("folder", f"{node.name} is down. {trouble}", "Start it again.")


def _cluster(folder: Path | None) -> Iterator["Check"]:
    from scheduler.policy.diagnosis import Check, ClusterLiveness, error, ok, warning

    try:
        access = find_cluster(folder)
    except CrawlError as fault:
        finding, _, mend = str(fault).partition("; ")
        yield error("connection", f"{finding}.", f"To mend it, {mend}.")
        return
    working = []
    for url in access.urls:
        try:
            pulse = ClusterLiveness.model_validate(
                Client([url], access.token, timeout=10).get(api("pulse"))
            )
        except UnavailableError as fault:
            yield error("connection", str(fault), "Start what is down, or mend CRAWL_URL.")
        except CrawlError as fault:
            yield error("connection", f"{url} says: {fault}", "Check CRAWL_URL and CRAWL_TOKEN.")
        else:
            working.append(url)
            skew = abs(pulse.now - datetime.now(UTC))
            yield ok("connection", f"{url} answers, and accepts the token.")
    if not working:
        return
    if skew > MOST_SKEW:
        finding = f"This machine's and the database's differ by {show_duration(skew)}."
        yield warning("clock", finding, "Turn NTP on for both. Schedules go by the database's.")
    try:
        yield from map(
            Check.model_validate, Client(working, access.token).get(api("diagnosis"))["results"]
        )
    except ForbiddenError:
        yield warning(
            "connection", "This token cannot see the cluster.", "Use a read token for more."
        )
