"""Assembles a node. scrapyd calls ``application`` when its configuration file names it."""

import logging
import socket
from typing import Any

from scrapyd import Config
from scrapyd.exceptions import ConfigError
from twisted.application.internet import TimerService
from twisted.application.service import IService
from twisted.internet import reactor
from twisted.logger import STDLibLogObserver, globalLogBeginner

from crawlplatform.errors import CrawlError
from crawlplatform.scrapy_internals.reactor_clock import use_monotonic_time
from scheduler.node import endpoints
from scheduler.node.auth import AuthenticatedSite, TokenChecker
from scheduler.node.context import NodeContext
from scheduler.node.heartbeat import NodeHeartbeat
from scheduler.node.launcher import NodeLauncher
from scheduler.node.options import NodeOptions, own_url
from scheduler.node.processes import POSIX
from scheduler.node.scrapyd_internals import NodeConfig, Scrapyd
from scheduler.sockets import allow_many_sockets, listen

logger = logging.getLogger(__name__)

POLL_SECONDS = 5  # matters only after a failure to read scrapyd's queue
IDLE_CHECK_SECONDS = 0.5
JOIN_SECONDS = 60  # that a node may take to join, before it counts as idle
LOGS_TO_KEEP = 20

_reactor: Any = reactor  # Twisted's types do not describe the installed reactor


def application(config: Any) -> Any:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s")
    try:
        return _assemble(NodeConfig(config))
    except CrawlError as error:
        raise ConfigError(str(error)) from None


def run(settings: dict[str, object]) -> None:
    """Run a node as the ``scrapyd`` command would, with these settings over its configuration."""
    config = NodeConfig(Config(), jobs_to_keep=LOGS_TO_KEEP, **settings)
    logging.getLogger("twisted").setLevel(logging.WARNING)
    to_logging: Any = STDLibLogObserver()
    globalLogBeginner.beginLoggingTo([to_logging], redirectStandardIO=False)
    service: Any = IService(_assemble(config))
    service.startService()
    _reactor.addSystemEventTrigger("before", "shutdown", service.stopService)
    _reactor.run()


def _assemble(config: NodeConfig) -> Any:
    # It warns whenever more than a few attempts call the scheduler at once, which is normal.
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
    allow_many_sockets()
    use_monotonic_time()
    node = NodeContext(NodeOptions.read(config))
    config.keep_files_in(node.options.folder)
    config.overrides["node_name"] = node.options.name
    host = config.get("bind_address")
    listener = listen(host, config.getint("http_port"))
    port = listener.getsockname()[1]

    scrapyd = Scrapyd(config)
    launcher = NodeLauncher(config, scrapyd, node)
    endpoints.install(scrapyd, node)
    _serve(listener, AuthenticatedSite(scrapyd.root, TokenChecker(node)))

    def url() -> str:
        given: str = config.get("public_url", "").rstrip("/")
        return given or own_url(host, port, node.options.scheduler_urls[0])

    heartbeat = NodeHeartbeat(
        node, launcher, url, on_fetched=lambda: _reactor.callFromThread(scrapyd.update_projects)
    )

    def exit_if_idle(limit: float) -> None:
        if node.leaving.is_set() or launcher.processes:
            return
        if node.activity.idle_seconds() > (limit if heartbeat.has_joined else limit + JOIN_SECONDS):
            logger.info("Exiting, since there has been nothing to do for %g s", limit)
            node.leaving.set()
            _reactor.stop()

    timers = [TimerService(POLL_SECONDS, launcher.poll)]
    if node.options.idle_seconds is not None:
        timers.append(TimerService(IDLE_CHECK_SECONDS, exit_if_idle, node.options.idle_seconds))
    for service in (launcher, *timers, heartbeat):
        service.setServiceParent(scrapyd.app)
    # The reactor would wait for the thread of an egg check that is still running.
    _reactor.addSystemEventTrigger("before", "shutdown", node.eggs.abort)
    _reactor.addSystemEventTrigger("after", "shutdown", heartbeat.leave)
    _reactor.addSystemEventTrigger("after", "shutdown", node.spawner.close)
    return scrapyd.app


def _serve(listener: socket.socket, site: AuthenticatedSite) -> None:
    if POSIX:
        with listener:  # the reactor works on a copy
            listener.setblocking(False)
            _reactor.adoptStreamPort(listener.fileno(), listener.family, site)
    else:  # Twisted does not promise to adopt a socket on Windows
        host, port = listener.getsockname()[:2]
        listener.close()
        served = _reactor.listenTCP(port, site, backlog=socket.SOMAXCONN, interface=host)
        served.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
