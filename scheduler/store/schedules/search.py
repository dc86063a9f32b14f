"""Finds the schedules whose spec has a certain value, without parsing every spec."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Text, func, select, type_coerce

from scheduler.store.database import Transaction
from scheduler.store.tables import Schedule

SPEC_JSON = type_coerce(Schedule.spec, Text)
SCHEDULES_PER_READ = 100
SPEC_START = re.compile(r'\{"project":"([^"]+)","spider":("(?:[^"\\]|\\.)+")')
START_LENGTH = 256


def mentioning(tx: Transaction, *names: str) -> Iterator[Schedule]:
    """Yield the schedules whose spec may have all of these names, under whichever keys."""
    mentions = (SPEC_JSON.contains(f'"{name}"', autoescape=True) for name in names)
    query = select(Schedule).where(*mentions).order_by(Schedule.name).limit(SCHEDULES_PER_READ)
    after = ""
    while found := tx.scalars(query.where(Schedule.name > after)).all():
        yield from found
        after = found[-1].name


def maybe_keyed_by(tx: Transaction, fields: Sequence[str]) -> list[str]:
    """The names of the schedules whose spec mentions all of these fields, as its key would."""
    texts = (json.dumps(name) for name in fields if name.isascii())
    mentions = (SPEC_JSON.contains(text, autoescape=True) for text in texts)
    return list(tx.scalars(select(Schedule.name).where(*mentions)))


def followers(tx: Transaction) -> dict[str, str]:
    """The ``after`` of each schedule that has one, paused or not."""
    running = select(Schedule.name, Schedule.after).where(Schedule.after.is_not(None))
    paused = select(Schedule.name, Schedule.spec).where(
        Schedule.next_at.is_(None), Schedule.after.is_(None), SPEC_JSON.contains('"after":"')
    )
    found = [*tx.execute(running), *((name, spec.after) for name, spec in tx.execute(paused))]
    return {name: after for name, after in sorted(found) if after}


def by_spider(tx: Transaction) -> dict[tuple[str, str], list[str]]:
    """The names of the schedules that are not paused, by their project and spider."""
    is_unpaused = Schedule.next_at.is_not(None) | Schedule.after.is_not(None)
    query = select(Schedule.name, func.substr(SPEC_JSON, 1, START_LENGTH)).where(is_unpaused)
    found = defaultdict(list)
    for name, start in tx.execute(query.order_by(Schedule.name)):
        if match := SPEC_START.match(start):
            found[match[1], match[2]].append(name)
    return {(project, json.loads(spider)): names for (project, spider), names in found.items()}
