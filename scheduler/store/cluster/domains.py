"""The operator's rules for domains. Attempts learn of a change with their next heartbeat."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import Text, column, delete, insert, select, table, type_coerce, update

from crawlplatform.domains import host_of
from crawlplatform.masking import MASK
from crawlplatform.rules.domain_rules import Rule, Rules, check_rule_fits, rule_names_for
from scheduler.store.batches import ROWS_PER_BATCH
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.tables import DomainRule, LeaseRow

_COUNTER = LeaseRow.name == "domains"
_REVISION = select(LeaseRow.epoch).where(_COUNTER)
_RULES = select(DomainRule.name, DomainRule.rule)


def revision(tx: Transaction) -> int:
    return tx.connection().execute(_REVISION).scalar_one()


def lock_revision(tx: Transaction) -> int:
    """Keep any other transaction from changing a rule or a proxy."""
    return tx.execute(_REVISION.with_for_update()).scalar_one()


def bump_revision(tx: Transaction) -> None:
    tx.execute(update(LeaseRow).where(_COUNTER).values(epoch=LeaseRow.epoch + 1))


def rules(tx: Transaction) -> Rules:
    # The revision is read first, so a change in between is merely fetched again.
    current = revision(tx)
    return Rules(revision=current, domains=dict(tx.execute(_RULES).all()))


def rules_for(tx: Transaction, urls: Iterable[str]) -> Rules:
    """Return only the rules that can apply to these URLs."""
    names = list({name for url in urls for name in rule_names_for(host_of(url))})
    found: dict[str, Rule] = {}
    for start in range(0, len(names), ROWS_PER_BATCH):  # each name is a parameter of a statement
        batch = names[start : start + ROWS_PER_BATCH]
        found.update(tx.execute(_RULES.where(DomainRule.name.in_(batch))).all())
    return Rules(domains=found)


def names_with_rules(tx: Transaction, names: Sequence[str]) -> Sequence[str]:
    return tx.scalars(select(DomainRule.name).where(DomainRule.name.in_(names))).all()


def paused_names(tx: Transaction) -> Sequence[str]:
    """Find the rules that pause their domain, without parsing every rule."""
    is_paused = type_coerce(DomainRule.rule, Text).contains('"paused":true')
    return tx.scalars(select(DomainRule.name).where(is_paused).order_by(DomainRule.name)).all()


def resolve(tx: Transaction, name: str, rule: Rule) -> Rule:
    return resolve_against(tx, name, rule, lock_rule(tx, name))


def resolve_against(tx: Transaction, name: str, rule: Rule, old: Rule) -> Rule:
    """Return a rule as it would be stored, in place of ``old``.

    If the rule leaves out ``paused``, or gives a header in the masked form in which the API shows
    it, the stored value is kept.
    """
    check_rule_fits(name, rule)
    replicas.require_readable(tx, rule)
    paused = old.paused if rule.paused is None else rule.paused
    headers = {
        header: (old.headers or {}).get(header, value) if value == MASK else value
        for header, value in (rule.headers or {}).items()
    }
    resolved = {"paused": paused or None, "headers": headers or None}
    return Rule.model_validate(rule.model_dump() | resolved)


def lock_rule(tx: Transaction, name: str) -> Rule:
    lock_revision(tx)
    row = tx.lock(DomainRule, DomainRule.name == name)
    return row.rule if row else Rule()


def save(tx: Transaction, name: str, rule: Rule | None) -> None:
    """Store a rule, or remove it if ``rule`` is None."""
    bump_revision(tx)
    if rule is not None:
        tx.merge(DomainRule(name=name, rule=rule))
    elif row := tx.get(DomainRule, name):
        tx.delete(row)


def save_all(tx: Transaction, rules: Mapping[str, str | None]) -> None:
    """Like ``save``, for many rules that are already JSON."""
    if rules:
        bump_revision(tx)
        tx.connection().execute(delete(DomainRule).where(DomainRule.name.in_(rules)))
    if rows := [{"name": name, "rule": rule} for name, rule in rules.items() if rule]:
        as_text = table(DomainRule.__tablename__, column("name"), column("rule"))
        tx.connection().execute(insert(as_text), rows)


def set_paused(tx: Transaction, name: str, *, paused: bool) -> None:
    rule = lock_rule(tx, name).model_copy(update={"paused": paused or None})
    save(tx, name, None if rule == Rule() else rule)
