"""A process that imports the libraries once, and then forks a runner for each attempt (Linux only).

    python -P fork_server.py CHANNEL

Those imports are most of what a short job costs. They include the node's own crawlplatform, which a
runner forgets if its egg has another.

The server forks a reaper, which forks the runner. The reaper tells the node how the runner ended,
so a running attempt survives the server's death. It also adopts the runner's orphans and kills them
at the end. The node could not find them all by their tag: /proc shows the environment of the last
exec, so a process that was only forked appears to have the server's tag.
"""

import ctypes
import gc
import json
import os
import runpy
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

PR_SET_CHILD_SUBREAPER = 36
LIBRARIES = """
    ada_url chardet charset_normalizer frostwork.page itemadapter lxml.html protego pydantic.main
    pydantic.functional_serializers redis scrapy.addons scrapy.core.engine scrapy.core.scheduler
    scrapy.crawler scrapy.dupefilters scrapy.linkextractors scrapy.logformatter scrapy.pipelines
    scrapy.pqueues scrapy.resolver scrapy.spiderloader scrapy.squeues scrapy.statscollectors
    scrapy.robotstxt scrapy.utils.project statistics tldextract tomllib
    twisted.internet.asyncioreactor urllib3
"""
PLATFORM = "crawlplatform"
COMPONENTS = ("DOWNLOADER_MIDDLEWARES", "EXTENSIONS", "FEED_EXPORTERS", "SPIDER_MIDDLEWARES")


def preload() -> None:
    gc.disable()
    defaults = import_module("scrapy.settings.default_settings")
    paths = [path for name in COMPONENTS for path in getattr(defaults, f"{name}_BASE")]
    paths += defaults.DOWNLOAD_HANDLERS_BASE.values()
    for name in (*LIBRARIES.split(), *(path.rpartition(".")[0] for path in paths if "." in path)):
        import_module(name)
    with suppress(ImportError):
        import_module("uvloop")
    # Reading the suffix list takes 60 ms and 4 MB. Deployed eggs look for it under this name.
    tldextract = import_module("tldextract")
    bundled = tldextract.TLDExtract(
        suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
    )
    bundled("example.com")
    vars(tldextract)["crawl_bundled"] = bundled
    preload_platform()
    assert "twisted.internet.reactor" not in sys.modules  # each project chooses its reactor
    gc.freeze()  # otherwise the collector would write to, and so copy, every shared page
    gc.enable()


def preload_platform() -> None:
    """Importing these modules changes no other, so a runner can forget them again."""
    import_module(f"{PLATFORM}.protocol")  # first, so that its models are built now
    import_module(f"{PLATFORM}.attempt.main")
    addon = import_module(f"{PLATFORM}.addon")
    for path in (*addon.DOWNLOADER_MIDDLEWARES, *addon.SPIDER_MIDDLEWARES, addon.DOMAIN_QUEUE):
        import_module(path.rpartition(".")[0])


def forget_platform() -> None:
    for name in [each for each in sys.modules if each.partition(".")[0] == PLATFORM]:
        del sys.modules[name]


def serve(channel: socket.socket) -> dict[str, Any]:
    """Fork for each request from the node. This returns only in a runner, with that request."""
    loaded = sorted({name.partition(".")[0] for name in sys.modules} - {PLATFORM})
    channel.sendall(json.dumps(loaded).encode() + b"\n")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(channel, 1, 3)[1]:
        if os.fork() == 0:
            channel.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return fork_runner(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    sys.exit()  # the node has closed the channel


def fork_runner(to_node: int, stdin: int, log: int) -> dict[str, Any]:
    """Return the node's request in the runner. The calling process becomes its reaper."""
    with socket.socket(fileno=to_node) as node, node.makefile("rb") as stream:
        request: dict[str, Any] = json.loads(stream.readline())
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if (pid := os.fork()) == 0:
            for source, target in ((stdin, 0), (log, 1), (log, 2)):
                os.dup2(source, target)
        os.close(stdin)
        os.close(log)
        if pid == 0:
            return request
        with suppress(OSError):  # the node may have died
            node.sendall(b"%d\n" % pid)
        while (ended := os.wait())[0] != pid:
            pass  # an adopted orphan has ended
        times = os.times()
        result = [os.waitstatus_to_exitcode(ended[1]), times.children_user + times.children_system]
        with suppress(OSError):
            node.sendall(json.dumps(result).encode())
    kill_orphans()
    os._exit(0)


def kill_orphans() -> None:
    """Kill this process's children until it has none. Their own children are adopted in turn."""
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)  # raises if there is no child, which saves reading /proc
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    child.kill()
            os.wait()


def become_runner(request: dict[str, Any], runner: Callable[..., None]) -> None:
    os.setsid()
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["argv"]
    if request["has_platform"]:
        forget_platform()
    runner(*sys.argv[1:])


if __name__ == "__main__":
    main = runpy.run_path(str(Path(__file__).with_name("runner.py")))["main"]
    preload()
    become_runner(serve(socket.socket(fileno=int(sys.argv[1]))), main)
