"""Lists of tasks: those that users save by name, and those that are made for one job."""

import json
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any

from sqlalchemy import Select, insert, select

from crawlplatform.errors import InvalidError, NotFoundError, TooLargeError
from crawlplatform.task_files.entries import TaskEntry, entry_from_json
from scheduler.store import batches
from scheduler.store.batches import ROWS_PER_BATCH
from scheduler.store.database import Transaction, Write
from scheduler.store.tables import TaskList, TaskListEntry

MAX_TASKS = 10_000_000
NO_SUCH_LIST = "tasks: there is no list {!r}; `crawlctl lists save` makes one"


def save(write: Write, name: str, entries: Iterable[TaskEntry], *, temporary: bool) -> TaskList:
    """Store a list in many short transactions. The last gives it its name, and makes it visible."""
    with write() as tx:
        number = _begin(tx, temporary=temporary).number
    rest = iter(entries)
    while batch := list(islice(rest, ROWS_PER_BATCH)):
        with write() as tx:
            _extend(tx, tx.get_one(TaskList, number), batch)
        batches.pause()
    with write() as tx:
        if not (saved := tx.get_one(TaskList, number)).size:
            raise InvalidError("the file has no task")
        if earlier := tx.lock(TaskList, TaskList.name == name):
            earlier.name = None
            tx.flush()
        saved.name = name
        return saved


def for_job(tx: Transaction, tasks: str | list[Any]) -> TaskList:
    """Return a spec's task list. Inline tasks become a temporary list, the same one each time."""
    found = tx.lock(TaskList, TaskList.name == (name := name_of(tasks)))
    if found is None and isinstance(tasks, str):
        raise InvalidError(NO_SUCH_LIST.format(name))
    if found is None:
        found = _begin(tx, temporary=True)
        _extend(tx, found, [entry_from_json(task, "", "tasks") for task in tasks])
    found.name, found.used_at = name, tx.now
    return found


def require(tx: Transaction, name: str) -> None:
    if tx.find(TaskList, TaskList.name == name) is None:
        raise InvalidError(NO_SUCH_LIST.format(name))


def name_of(tasks: str | list[Any]) -> str:
    return tasks if isinstance(tasks, str) else f"given-{digest_of(json.dumps(tasks))}"


def get(tx: Transaction, name: str) -> TaskList:
    if (found := tx.find(TaskList, TaskList.name == name)) is None:
        raise NotFoundError(f"there is no list {name!r}; `crawlctl lists` shows them")
    return found


def list_by_name(tx: Transaction, *, after: str, limit: int) -> Sequence[TaskList]:
    query = select(TaskList).where(TaskList.name > after, TaskList.temporary.is_(False))
    return tx.scalars(query.order_by(TaskList.name).limit(limit)).all()


def entries(tx: Transaction, number: int | None, first: int, limit: int) -> Sequence[TaskListEntry]:
    query = select(TaskListEntry).where(
        TaskListEntry.list_number == number, TaskListEntry.position >= first
    )
    return tx.scalars(query.order_by(TaskListEntry.position).limit(limit)).all() if number else []


def positions_of(number: int | None, keys: Iterable[str]) -> Select[int]:
    of_list = TaskListEntry.list_number == number
    digests = list(map(digest_of, keys))
    return select(TaskListEntry.position).where(of_list, TaskListEntry.digest.in_(digests))


def _begin(tx: Transaction, *, temporary: bool) -> TaskList:
    tx.add(draft := TaskList(temporary=temporary, digest="", used_at=tx.now))
    tx.flush()
    return draft


def _extend(tx: Transaction, draft: TaskList, batch: Sequence[TaskEntry]) -> None:
    """Add entries to a list. Of several with the same key, only the first is kept."""
    fresh: dict[str, TaskEntry] = {}
    for entry in batch:
        fresh.setdefault(digest_of(entry[0]), entry)
    of_list = TaskListEntry.list_number == draft.number
    for digest in tx.scalars(
        select(TaskListEntry.digest).where(of_list, TaskListEntry.digest.in_(fresh))
    ).all():
        del fresh[digest]
    if draft.size + len(fresh) > MAX_TASKS:
        raise TooLargeError(f"there are over {MAX_TASKS:,} tasks; split them")
    rows = [
        {
            "list_number": draft.number,
            "position": at,
            "digest": digest,
            "key": key,
            "data": json.dumps(data),
        }
        for at, (digest, (key, data)) in enumerate(fresh.items(), draft.size)
    ]
    if rows:
        tx.connection().execute(insert(TaskListEntry), rows)
    draft.size, draft.duplicates = draft.size + len(rows), draft.duplicates + len(batch) - len(rows)
    draft.digest, draft.used_at = digest_of("".join([draft.digest, *fresh])), tx.now


def digest_of(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()
