"""Commands that run the platform's services in the foreground."""

import gc
import logging
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from crawlplatform.client import Client
from crawlplatform.cluster_file import DEFAULT_FOLDER, find_cluster
from crawlplatform.crawl_file import read_crawl_file
from scheduler.cli.connection import AsJson, Folder, api
from scheduler.cli.output import show, show_note
from scheduler.cli.schedules import apply_contents
from scheduler.local.autoscaler import NODE_NAME
from scheduler.local.supervisor import NAME_VARIABLE, end_with_supervisor
from scheduler.sockets import free_port

NODE_PORT = 6801
NODE_FOLDER = DEFAULT_FOLDER / "node"
EXPOSURE_WARNING = "Tokens and secrets travel unencrypted, so keep this on a private network."

DataFolder = Annotated[Path, typer.Option("--dir", help="The folder for its data.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 chooses any free port.")]
Slots = Annotated[
    int | None,
    typer.Option(
        min=1, max=10_000, help="How many attempts a node runs at once.", show_default="4 per core"
    ),
]
Reserve = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL=SLOTS", help="Keep slots for jobs with a label. May be repeated."),
]


class OptionalListenAddress(TyperCommand):
    """A command on which --listen without an address means every address."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        bare = [
            "--listen=0.0.0.0" if word == "--listen" and following.startswith("-") else word
            for word, following in pairwise([*args, "-"])
        ]
        return super().parse_args(ctx, bare)


def up(
    folder: Annotated[
        Path, typer.Option("--dir", envvar="CRAWL_DIR", help="The folder for its data.")
    ] = DEFAULT_FOLDER,
    port: Port = 6800,
    listen: Annotated[
        str,
        typer.Option(
            metavar="[ADDRESS]", help="Accept other machines, on any address if none is given."
        ),
    ] = "127.0.0.1",
    nodes: Annotated[int, typer.Option(min=1, max=64)] = 1,
    schedulers: Annotated[int, typer.Option(min=1, max=16)] = 1,
    slots: Slots = None,
    reserve: Reserve = None,
    config: Annotated[Path | None, typer.Option(help="A crawl.toml to apply.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole platform on this machine, until Ctrl-C."""
    from scheduler.local.cluster import LocalCluster, LocalOptions

    contents = read_crawl_file(config) if config else None
    log_as("up")
    cluster = LocalCluster(
        LocalOptions(folder, port, nodes, schedulers, slots, reserve or [], listen)
    )

    def prepare() -> None:
        if contents is not None:
            show_note(apply_contents(cluster.client, contents)[1])

    def announce() -> None:
        where = "" if folder == DEFAULT_FOLDER else f" --dir {shlex.quote(str(folder))}"
        address = cluster.public_urls[0]
        # Output that is not a terminal may be a log, which must not hold a login link.
        if sys.stdout.isatty() and not as_json:
            link = address + _login_link(cluster.client)["path"]
        else:
            link = f"{address}/  (`crawlctl dashboard{where}` prints a link that logs in)"
        text = (
            f"The cluster is up, with its data in {cluster.folder}. Ctrl-C stops it.\n"
            f"  open    {link}\n"
            f"  API     {address}/docs\n"
            f"  token   crawlctl env{where}\n"
            f"  try     crawlctl run site -a url=https://example.com --wait{where}"
        )
        if listen != "127.0.0.1":
            text += f"\n  grow    crawlctl nodes add{where}\n{EXPOSURE_WARNING}"
        show({"urls": cluster.urls, "dir": str(cluster.folder)}, text, as_json=as_json)

    cluster.run(prepare=prepare, announce=announce)


def serve(folder: DataFolder = DEFAULT_FOLDER, host: Host = "127.0.0.1", port: Port = 6800) -> None:
    """Run one scheduler, on CRAWL_DATABASE_URL or else SQLite."""
    with _without_gc():
        from scheduler import server

    log_as("scheduler")
    end_with_supervisor()
    server.serve(folder, host, port)


def node(
    folder: DataFolder = NODE_FOLDER,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, show_default=f"{NODE_PORT}, if it is free")
    ] = None,
    name: Annotated[str, typer.Option(envvar=NODE_NAME, show_default="the host's name")] = "",
    slots: Slots = None,
    reserve: Reserve = None,
    label: Annotated[list[str] | None, typer.Option(help="A label. May be repeated.")] = None,
    public_url: Annotated[str, typer.Option(help="The node's URL, as the scheduler sees it.")] = "",
    min_free_disk: Annotated[
        str, typer.Option(help="With less free disk, the node takes no jobs.")
    ] = "200MB",
    ephemeral: Annotated[
        bool,
        typer.Option("--ephemeral", help="Leave the list of nodes on going, without an alert."),
    ] = False,
    drain_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="After SIGTERM, let attempts finish this long.")
    ] = "",
    exit_when_idle: Annotated[
        str, typer.Option(metavar="DURATION", help="Exit after this long with nothing to do.")
    ] = "",
) -> None:
    """Run one scrapyd node, which joins the scheduler at CRAWL_URL with CRAWL_TOKEN."""
    with _without_gc():
        from scheduler.node import app

    log_as("node")
    end_with_supervisor()
    # Several ephemeral nodes may start on one machine at once.
    is_temporary = ephemeral and folder == NODE_FOLDER
    if port is None:
        port = 0 if is_temporary and host == "127.0.0.1" else free_port(host, NODE_PORT)
    scratch = TemporaryDirectory(prefix="crawl-node-") if is_temporary else None
    with scratch or nullcontext(folder) as node_dir:
        app.run(
            {
                "node_dir": node_dir,
                "bind_address": host,
                "http_port": port,
                "node_name": name,
                "max_proc": slots or 0,
                "labels": ",".join(label or []),
                "reserve": ",".join(reserve or []),
                "public_url": public_url,
                "min_free_disk": min_free_disk,
                "ephemeral": ephemeral,
                "drain_timeout": drain_timeout,
                "exit_when_idle": exit_when_idle,
            }
        )


def env(folder: Folder = None, as_json: AsJson = False) -> None:
    """Print CRAWL_URL and CRAWL_TOKEN, for: eval "$(crawlctl env)" """
    access = find_cluster(folder)
    values = {"CRAWL_URL": ",".join(access.urls), "CRAWL_TOKEN": access.token}
    lines = (f"export {name}={shlex.quote(value)}" for name, value in values.items())
    show(values, "\n".join(lines), as_json=as_json)


def dashboard(folder: Folder = None, as_json: AsJson = False) -> None:
    """Print a link that logs in to the dashboard. It works once, within 15 minutes."""
    access = find_cluster(folder)
    link = _login_link(Client(access.urls, access.token))
    url = access.public_urls[0] + link["path"]
    show({"url": url, "expires_at": link["expires_at"]}, url, as_json=as_json)


def _login_link(client: Client) -> Any:
    return client.call("POST", api("logins"))


@contextmanager
def _without_gc() -> Iterator[None]:
    """Hide imported modules from the garbage collector, since they are never freed."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def log_as(service: str) -> None:
    # `crawlctl up` announces the cluster itself, so its children log only warnings and errors.
    name = os.environ.get(NAME_VARIABLE)
    logging.basicConfig(
        level=logging.WARNING if name else logging.INFO,
        format=f"%(asctime)s {name or service} %(levelname)s: %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )
    logging.getLogger("alembic").setLevel(logging.WARNING)
