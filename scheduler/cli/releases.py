"""Commands that list releases and roll back."""

from typing import Annotated

import typer

from scheduler.cli.connection import AsJson, Folder, api, connect
from scheduler.cli.output import local_time, show, show_table, show_warnings
from scheduler.local import eggs
from scheduler.policy.units import show_names

SPIDERS_SHOWN = 30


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
            (each["runtime"] or "the node's") + (" (older)" if each["has_older_runtime"] else ""),
            show_names(each["spiders"], SPIDERS_SHOWN),
        )
        for each in found
    )
    show_table(
        found, ("project", "version", "", "deployed", "runtime", "spiders"), rows, as_json=as_json
    )
    for each in () if as_json else found:
        for notice in each.get("notices", []):
            show(None, f"{each['project']} {each['version']}: {notice}", as_json=False)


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
    show_warnings(release.get("warnings", []))
    show(release, f"{project} {release['version']} is active.", as_json=as_json)
