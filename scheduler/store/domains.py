"""The operator's rules for domains. Attempts learn of a change with their next heartbeat."""

from sqlalchemy import select, update

from crawlplatform.cluster.rules import Rule, Rules
from scheduler.store.database import Transaction
from scheduler.store.tables import DomainRule, Lease

_COUNTER = Lease.name == "domains"


def revision(tx: Transaction) -> int:
    return tx.execute(select(Lease.epoch).where(_COUNTER)).scalar_one()


def rules(tx: Transaction) -> Rules:
    # The revision is read first, so a change in between is merely fetched again.
    current = revision(tx)
    rows = tx.execute(select(DomainRule.name, DomainRule.rule))
    return Rules(revision=current, domains=dict(rows.all()))


def resolve(tx: Transaction, name: str, rule: Rule) -> Rule:
    """The rule as it would be stored: one that does not mention a pause leaves it as it is."""
    paused = own(tx, name).paused if rule.paused is None else rule.paused
    return Rule(rate=rule.rate, concurrency=rule.concurrency, paused=paused or None)


def own(tx: Transaction, name: str) -> Rule:
    tx.lock(Lease, _COUNTER)
    row = tx.lock(DomainRule, DomainRule.name == name)
    return row.rule if row else Rule()


def save(tx: Transaction, name: str, rule: Rule | None) -> None:
    """With None, remove the rule."""
    tx.execute(update(Lease).where(_COUNTER).values(epoch=Lease.epoch + 1))
    if rule is not None:
        tx.merge(DomainRule(name=name, rule=rule))
    elif row := tx.get(DomainRule, name):
        tx.delete(row)


def set_paused(tx: Transaction, name: str, *, paused: bool) -> None:
    rule = own(tx, name).model_copy(update={"paused": paused or None})
    save(tx, name, None if rule == Rule() else rule)
