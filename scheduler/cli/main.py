"""The entry point of crawlctl, and its list of commands."""

import sys
from collections.abc import Callable

import typer

from crawlplatform.errors import CrawlError
from scheduler.cli import (
    alerts,
    archive,
    autoscale,
    changes,
    coverage,
    deploy,
    doctor,
    domains,
    env_file,
    feed,
    files,
    installation,
    jobs,
    latest,
    lists,
    nodes,
    proxies,
    releases,
    repair,
    results,
    schedules,
    secrets,
    services,
    tasks,
    tokens,
)
from scheduler.cli.output import printable

app = typer.Typer(
    help="Run Scrapy spiders on schedule across scrapyd nodes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # it could print a token that is in a local variable
)
app.callback()(env_file.load)

PANELS: dict[str, list[Callable[..., None]]] = {
    "Services": [
        services.serve,
        services.node,
        services.env,
        services.dashboard,
        installation.backup,
        installation.restore,
    ],
    "Projects": [deploy.deploy, releases.releases, releases.rollback],
    "Schedules": [schedules.apply, coverage.coverage],
    "Jobs": [jobs.run, jobs.cancel, jobs.retry, results.logs],
    "Data": [
        results.items,
        files.files,
        latest.latest,
        results.export,
        feed.feed,
        changes.changes,
        changes.history,
        changes.accept,
        archive.replay,
        archive.pull,
        repair.repair,
    ],
    "Cluster": [autoscale.autoscale, doctor.doctor, alerts.watchdog],
}
app.command(rich_help_panel="Services", cls=services.OptionalListenAddress)(services.up)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(installation.db_app, name="db", rich_help_panel="Services")
app.add_typer(secrets.app, name="secrets", rich_help_panel="Projects")
app.add_typer(schedules.app, name="schedules", rich_help_panel="Schedules")
app.add_typer(jobs.app, name="jobs", rich_help_panel="Jobs")
app.add_typer(tasks.app, name="tasks", rich_help_panel="Jobs")
app.add_typer(lists.app, name="lists", rich_help_panel="Jobs")
app.add_typer(alerts.app, name="alerts", rich_help_panel="Cluster")
app.add_typer(domains.app, name="domains", rich_help_panel="Cluster")
app.add_typer(proxies.app, name="proxies", rich_help_panel="Cluster")
app.add_typer(nodes.app, name="nodes", rich_help_panel="Cluster")
app.add_typer(tokens.app, name="tokens", rich_help_panel="Cluster")


def main() -> None:
    try:
        app(prog_name="crawlctl")
    except CrawlError as error:
        sys.exit(f"Error: {printable(str(error))}")
