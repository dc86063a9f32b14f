"""Finds the schedules whose spec has a certain value, without parsing every spec."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from sqlalchemy import Text, func, select, type_coerce

from scheduler.store.database import Transaction
from scheduler.store.tables import Schedule
from scheduler.store.tables.schedules import IS_UNPAUSED

SPEC_JSON = type_coerce(Schedule.spec, Text)
SCHEDULES_PER_READ = 100
SPEC_START = re.compile(r'\{"project":"([^"]+)","spider":("(?:[^"\\]|\\.)+")')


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
        ~IS_UNPAUSED, SPEC_JSON.contains('"after":"')
    )
    found = [*tx.execute(running), *((name, spec.after) for name, spec in tx.execute(paused))]
    return {name: after for name, after in sorted(found) if after}


def without_spider(
    tx: Transaction, spiders: Mapping[str, Collection[str]]
) -> dict[tuple[str, str], list[str]]:
    """The unpaused schedules of these projects that run none of the given spiders.

    Their names are listed by project and spider, which are what a stored spec starts with.
    """
    position = func.strpos if tx.dialect == "postgresql" else func.instr
    start = func.substr(SPEC_JSON, 1, position(SPEC_JSON, ',"args":'))
    starts = tx.scalars(select(start).where(IS_UNPAUSED).distinct())
    missing = {}
    for match in filter(None, map(SPEC_START.match, starts)):
        project, spider = match[1], json.loads(match[2])
        if project in spiders and spider not in spiders[project]:
            missing[match.string] = (project, spider)
    found = defaultdict(list)
    query = select(Schedule.name, start).where(IS_UNPAUSED, start.in_(missing))
    for name, text in tx.execute(query.order_by(Schedule.name)):
        found[missing[text]].append(name)
    return found
