"""The command that starts nodes when the queue needs them."""

import shutil
from contextlib import suppress
from typing import Annotated

import typer

from crawlplatform.client import Client
from crawlplatform.cluster_file import find_cluster
from crawlplatform.errors import InvalidError
from scheduler.cli.connection import Folder
from scheduler.cli.services import log_as
from scheduler.local.autoscaler import Autoscaler


def autoscale(
    command: Annotated[
        list[str], typer.Argument(help="Starts one node. {name} stands for the node's name.")
    ],
    highest: Annotated[int, typer.Option("--max", min=1, help="The most nodes to have.")],
    lowest: Annotated[int, typer.Option("--min", min=0, help="The fewest nodes to have.")] = 0,
    slots: Annotated[int, typer.Option(min=1, max=10_000, help="The slots of each node.")] = 4,
    label: Annotated[
        list[str] | None, typer.Option(help="A label of each node. May be repeated.")
    ] = None,
    start_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="Replace a node that has not joined by then.")
    ] = "5m",
    ahead: Annotated[
        str, typer.Option(metavar="DURATION", help="Start nodes this long before a schedule fires.")
    ] = "1m",
    folder: Folder = None,
) -> None:
    """Run a command for each node that is needed, until Ctrl-C. Put -- before the command."""
    if lowest > highest:
        raise InvalidError("--min is over --max")
    if not shutil.which(command[0]):
        raise InvalidError(f"there is no program {command[0]!r}")
    access = find_cluster(folder)
    request = {"labels": label or [], "slots": slots, "min": lowest, "max": highest}
    request |= {"start_timeout": start_timeout, "ahead": ahead}
    env = {"CRAWL_URL": ",".join(access.urls), "CRAWL_TOKEN": access.token}
    log_as("autoscale")
    with suppress(KeyboardInterrupt):
        Autoscaler(Client(access.urls, access.token), request, command, env).run()
