"""Commands for projects and their releases."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError
from scheduler.cli.connection import AsJson, Folder, api, connect
from scheduler.cli.jobs import headline, wait_for
from scheduler.cli.output import local_time, show, show_note, show_table
from scheduler.local import eggs


def deploy(
    source: Annotated[
        Path, typer.Argument(exists=True, help="A Scrapy project's folder, or an egg.")
    ] = Path(),
    project: Annotated[
        str | None, typer.Option("--project", "-p", show_default="the one in scrapy.cfg")
    ] = None,
    version: Annotated[
        str | None, typer.Option("--version", "-v", show_default="the current time")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="First test it on each schedule's archive.")
    ] = False,
    built_in: Annotated[
        bool, typer.Option("--built-in", help="Deploy the built-in spiders, as `crawlctl up` does.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Build a project's egg and make it the active release."""
    if built_in and (source != Path() or project or version or verify):
        raise typer.BadParameter("--built-in takes no source, --project, --version or --verify")
    client = connect(folder)
    if built_in:
        eggs.ensure_built_in(client)
        releases(eggs.BUILT_IN, folder, as_json)
        return
    configured = eggs.project_name(source) if source.is_dir() else None
    if not (project := project or configured):
        raise InvalidError("the project has no name; give it one with --project")
    egg = eggs.build(source) if source.is_dir() else source.read_bytes()
    version = version or f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
    reply = eggs.upload(client, project, version, egg, candidate=verify)
    if verify:
        reply["trials"] = _verify(client, reply["release"])
    text = f"{project} {reply['version']} is active. Spiders: {reply['spiders']}."
    show(reply, text, as_json=as_json)


def releases(
    project: Annotated[str | None, typer.Argument()] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """List a project's releases, or the active one of every project."""
    path = api("projects", project, "releases") if project else api("projects")
    found = connect(folder).get(path)["results"]
    rows = (
        (
            each["project"],
            each["version"],
            "active" if each["active"] else "",
            local_time(each["created_at"]),
            each["runtime"] + " (older)" * each["has_older_runtime"] or "the node's",
            ", ".join(each["spiders"]),
        )
        for each in found
    )
    show_table(
        found, ("project", "version", "", "deployed", "runtime", "spiders"), rows, as_json=as_json
    )


def rollback(
    project: Annotated[str, typer.Argument()] = eggs.BUILT_IN,
    to: Annotated[
        str | None, typer.Option(help="A version.", show_default="the previous version")
    ] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Make an earlier release active. Existing jobs keep their release."""
    path = api("projects", project, "rollback")
    release = connect(folder).call("POST", path, {"version": to}, once=True)
    show(release, f"{project} {release['version']} is active.", as_json=as_json)


def _verify(client: Client, release: str) -> list[Any]:
    checks: list[Any] = client.call("POST", api("releases", release, "verify"))["results"]
    for check in checks:
        if check["job"]:
            check["job"] = wait_for(client, check["job"], quietly=True)
            show_note(f"{check['schedule']}: {headline(check['job'])}")
        else:
            show_note(f"{check['schedule']}: not verified, because {check['obstacle']}.")
    if not checks:
        show_note("Nothing was verified, because the project has no schedule.")
    client.call("POST", api("releases", release, "activate"), once=True)
    return checks
