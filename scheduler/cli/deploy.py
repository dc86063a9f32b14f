"""The command that ships a project, and its report of what will be different on the cluster."""

import os
import platform
import re
import textwrap
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import CrawlError, InvalidError
from scheduler.cli.connection import AsJson, Folder, api, connect
from scheduler.cli.jobs import headline, wait_for
from scheduler.cli.output import show, show_note, show_warnings
from scheduler.cli.releases import releases
from scheduler.local import eggs
from scheduler.policy.units import show_names

if TYPE_CHECKING:
    from scheduler.packing.contents import Contents

REPORT_WIDTH = 100


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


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
    check: Annotated[
        bool, _flag("--check", "Ship nothing, and list what will be different on the cluster.")
    ] = False,
    verify: Annotated[bool, _flag("--verify", "First test it on each schedule's archive.")] = False,
    upgrade: Annotated[
        bool, _flag("--upgrade", "Take the newest libraries that the requirements allow.")
    ] = False,
    strict_pins: Annotated[
        bool, _flag("--strict-pins", "Refuse, if the platform would set aside one of its pins.")
    ] = False,
    requirements: Annotated[
        Path | None, typer.Option(exists=True, help="The file that lists its libraries.")
    ] = None,
    settings: Annotated[
        str | None, typer.Option(metavar="MODULE", show_default="the project's own")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Ship hidden or ignored files.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Leave files out.")
    ] = None,
    built_in: Annotated[
        bool, _flag("--built-in", "Deploy the built-in spiders, as `crawlctl up` does.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Pack a project with its data files and libraries, and make it the active release."""
    # Imported late, so that other commands start sooner.
    from scheduler.packing.checkout import Checkout
    from scheduler.packing.contents import gather
    from scheduler.packing.egg import pack

    is_for_folder = check or requirements or settings or include or exclude
    if built_in:
        if source != Path() or project or version or verify or is_for_folder:
            raise typer.BadParameter("--built-in takes no source, and no option about one")
        eggs.ensure_built_in(connect(folder))
        releases(eggs.BUILT_IN, folder, as_json)
        return
    contents = None
    if source.is_dir():
        checkout = Checkout.read(source, include=include or [], exclude=exclude or [])
        contents, project = gather(checkout, settings, requirements), project or checkout.project
    elif is_for_folder:
        raise typer.BadParameter(
            "--check, --requirements, --settings, --include and --exclude need a project's folder"
        )
    egg = pack(contents) if contents else source.read_bytes()
    if contents and check:
        _report(contents, folder, strict_pins=strict_pins, as_json=as_json)
        return
    if not project:
        raise InvalidError(
            "the project has no name; give it one with --project, or with `project` under "
            "[deploy] in scrapy.cfg"
        )
    client = connect(folder)
    if contents:
        show_note(_summary(contents))
    version = version or f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
    reply = eggs.upload(
        client, project, version, egg, candidate=verify, upgrade=upgrade, strict_pins=strict_pins
    )
    _show_notes(reply, contents, upgrade=upgrade)
    if verify:
        reply["trials"] = _verify(client, reply["release"])
    text = f"{project} {reply['version']} is active. Spiders: {reply['spiders']}."
    show(reply | {"dependency_files": _dependency_files(contents)}, text, as_json=as_json)


def _summary(contents: "Contents") -> str:
    read = ", ".join(_dependency_files(contents))
    libraries = f"Libraries are read from {read}." if read else "No file lists any library."
    if unread := ", ".join(
        os.path.relpath(each, contents.checkout.root) for each in contents.unread
    ):
        libraries += f" Not read: {unread}; --requirements chooses the file."
    return f"Files: {len(contents.selection.files):,}. {libraries}"


def _dependency_files(contents: "Contents | None") -> list[str]:
    if contents is None:
        return []
    return [os.path.relpath(each, contents.checkout.root) for each in contents.dependencies.sources]


def _show_notes(reply: Any, contents: "Contents | None", *, upgrade: bool) -> None:
    from scheduler.packing import differences

    for notice in reply.get("notices", []):  # a scheduler of version 0.1.0 sends neither key
        show_note(f"Notice: {notice}")
    show_warnings(reply.get("warnings", []))
    if changes := reply.get("library_changes"):
        show_note("\n  ".join(["Libraries that changed:", *changes]))
    elif upgrade:
        show_note("No library changed.")
    if contents and (found := differences.find(contents)):
        topics = ", ".join(dict.fromkeys(each.topic for each in found))
        show_note(f"`crawlctl deploy --check` lists what differs from `scrapy crawl`: {topics}.")


def _report(contents: "Contents", folder: Path | None, *, strict_pins: bool, as_json: bool) -> None:
    from scheduler.packing import differences

    pins = differences.of_pins(contents)
    found = [
        *pins,
        *differences.of_installation(
            contents, _node_pythons(folder) or [platform.python_version()]
        ),
        *differences.find(contents),
        *differences.FOR_EVERY_PROJECT,
    ]
    lines = [_summary(contents)]
    for topic in dict.fromkeys(each.topic for each in found):
        lines += ["", topic, *(_bullet(each.text) for each in found if each.topic == topic)]
    data = {"dependency_files": _dependency_files(contents), "results": list(map(asdict, found))}
    show(data, "\n".join([*lines, "", "Nothing was deployed."]), as_json=as_json)
    if strict_pins and pins:
        raise InvalidError("with --strict-pins, those pins would refuse the deploy")


def _node_pythons(folder: Path | None) -> list[str]:
    """Return the live nodes' Python versions. A check also works before there is a cluster."""
    with suppress(CrawlError):
        nodes = connect(folder, timeout=5).get(api("nodes"))["results"]
        return [each["python"] for each in nodes if each["alive"] and each.get("python")]
    return []


def _bullet(text: str) -> str:
    return textwrap.fill(
        text,
        REPORT_WIDTH,
        initial_indent="- ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _verify(client: Client, release: str) -> list[Any]:
    checks: list[Any] = client.call("POST", api("releases", release, "verify"))["results"]
    for check in checks:
        if check["job"]:
            check["job"] = wait_for(client, check["job"], quietly=True)
            show_note(f"{check['schedule']}: {headline(check['job'])}")
    if skipped := [check for check in checks if not check["job"]]:
        show_note(_describe_unverified(skipped))
    if not checks:
        show_note("Nothing was verified, because the project has no schedule.")
    client.call("POST", api("releases", release, "activate"), once=True)
    return checks


def _describe_unverified(checks: list[Any]) -> str:
    """Name one schedule for each obstacle, and count the others. The job ids are left aside."""
    alike = defaultdict(list)
    for check in checks:
        alike[re.sub(r"job \S+ ", "", check["obstacle"])].append(check)
    parts = (
        f"{show_names([each['schedule'] for each in group], 1)}, because {group[0]['obstacle']}"
        for group in alike.values()
    )
    return f"Not verified: {'. '.join(parts)}."
