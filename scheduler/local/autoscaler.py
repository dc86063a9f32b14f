"""Runs an operator's command for each node that the scheduler says is needed.

The scheduler keeps count of the nodes that are starting, so a second or restarted autoscaler never
starts another for the same need. Nodes end themselves.
"""

import logging
import os
import subprocess
import time
from collections.abc import Mapping, Sequence

from crawlplatform.backoff import exponential
from crawlplatform.client import Client
from crawlplatform.errors import ServerError, UnavailableError

logger = logging.getLogger(__name__)

NODE_NAME = "CRAWL_NODE_NAME"
LAUNCHES = "/api/capacity/launches"
POLL_SECONDS = 1
MAX_PAUSE_SECONDS = 60


class Autoscaler:
    def __init__(
        self,
        client: Client,
        request: Mapping[str, object],
        command: Sequence[str],
        env: Mapping[str, str],
    ) -> None:
        self._client, self._request, self._command, self._env = client, request, command, env
        self._commands: dict[str, subprocess.Popen[bytes]] = {}
        self._failed: list[str] = []
        self._failures, self._failed_at = 0, -float("inf")

    def run(self) -> None:
        logger.info("Watching the queue, to start up to %s nodes", self._request["max"])
        logged = ""
        while True:
            try:
                self.run_once()
                logged = ""
            except (UnavailableError, ServerError) as error:
                if str(error) != logged:
                    logger.warning("Cannot ask for capacity: %s", logged := str(error))
            time.sleep(POLL_SECONDS)

    def run_once(self) -> None:
        for name, process in list(self._commands.items()):
            if (code := process.poll()) is not None:
                del self._commands[name]
                if code:
                    self._note_failure(name, f"exited with code {code}")
        while self._failed:
            self._client.call("DELETE", f"{LAUNCHES}/{self._failed[-1]}")
            self._failed.pop()
        pause = exponential(max(self._failures, 1), first=2, maximum=MAX_PAUSE_SECONDS)
        if time.monotonic() - self._failed_at >= pause:
            for name in self._client.call("POST", LAUNCHES, self._request, once=True)["results"]:
                self._start(name)

    def _start(self, name: str) -> None:
        words = [word.replace("{name}", name) for word in self._command]
        logger.info("Starting %s", name)
        try:
            # In a session of its own, so that stopping the autoscaler stops no node.
            self._commands[name] = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                env={**os.environ, **self._env, NODE_NAME: name},
                start_new_session=True,
            )
        except OSError as error:
            self._note_failure(name, f"could not be run: {error.strerror}")

    def _note_failure(self, name: str, how: str) -> None:
        logger.error("The command for %s %s", name, how)
        is_repeat = time.monotonic() - self._failed_at < 2 * MAX_PAUSE_SECONDS
        self._failures = self._failures + 1 if is_repeat else 1
        self._failed_at = time.monotonic()
        self._failed.append(name)
