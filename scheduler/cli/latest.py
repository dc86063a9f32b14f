"""The command that writes the current items of several schedules."""

from typing import Annotated

import typer

from scheduler.cli.connection import Folder, api, connect
from scheduler.cli.output import save, show_warnings
from scheduler.cli.results import (
    EXPORT_TIMEOUT_SECONDS,
    AsJsonLines,
    Bom,
    Format,
    Output,
    Search,
    Where,
    choose_format,
)


def latest(
    schedules: Annotated[
        list[str] | None,
        typer.Argument(help="Names, or globs such as 'prices-*'.", show_default="all"),
    ] = None,
    where: Where = None,
    search: Search = None,
    output: Output = None,
    kind: Format = None,
    bom: Bom = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail if data is absent, partial or out of date.")
    ] = False,
    folder: Folder = None,
    as_json: AsJsonLines = False,
) -> None:
    """Write the schedules' current items as JSON lines, CSV or Parquet."""
    kind = choose_format(kind, output, as_json=as_json)
    client = connect(folder, timeout=EXPORT_TIMEOUT_SECONDS)
    query = {"schedules": ",".join(schedules or ["*"]), "where": where, "search": search}
    summary = client.get(api("latest", "summary"), **query)
    save(client.stream(api("latest"), format=kind, bom=bom, strict=strict, **query), output)
    show_warnings(summary["warnings"])
