"""Supplies tasks under plain ``scrapy crawl``, in place of the scheduler. Each gets one try."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import TaskAssignment, TaskExchange, TaskReply
from crawlplatform.task_files.entries import TaskEntry, read_tasks

logger = logging.getLogger(__name__)

FILE_ENDINGS = (".csv", ".json", ".jsonl", ".tsv", ".txt", ".xlsx")


class LocalTasks:
    def __init__(self, argument: str, column: str, encoding: str = "") -> None:
        self._assignments = _assignments(_entries(argument, column, encoding))
        self._keys: dict[int, str] = {}
        self._more = True

    def exchange_tasks(self, message: TaskExchange) -> TaskReply:
        for result in (each for each in message.results if each.unit.last):
            key = self._keys.pop(result.position)
            if result.unit.cause:
                verb = "failed" if result.unit.outcome.is_failure else "is not complete"
                logger.warning("The task %r %s: %s", key, verb, result.unit.cause)
        orders = list(islice(self._assignments, message.want))
        self._keys |= {assignment.position: assignment.key for assignment in orders}
        self._more &= len(orders) == message.want
        return TaskReply(orders=orders, queued=self._more)

    def await_tasks(self) -> bool:
        return False


def _assignments(entries: Iterator[TaskEntry]) -> Iterator[TaskAssignment]:
    seen: set[str] = set()
    for key, data in entries:
        if key not in seen:
            seen.add(key)
            yield TaskAssignment(position=len(seen), key=key, data=data)


def _entries(argument: str, column: str, encoding: str) -> Iterator[TaskEntry]:
    names_file = argument.lower().endswith(FILE_ENDINGS) and "://" not in argument
    if names_file or (len(argument) < 250 and Path(argument).is_file()):
        yield from _file_entries(Path(argument), column, encoding)
    else:
        yield from ((key.strip(), {}) for key in argument.split(",") if key.strip())


def _file_entries(path: Path, column: str, encoding: str) -> Iterator[TaskEntry]:
    try:
        with path.open("rb") as file:
            tasks = read_tasks(file, column, encoding)
            logger.info("Reading tasks from %s as %s", path, tasks.encoding or "a workbook")
            yield from tasks.entries
    except OSError as error:
        raise InvalidError(f"{path} cannot be read: {error.strerror}") from None
    except InvalidError as error:
        raise InvalidError(f"{path}: {error}") from None
