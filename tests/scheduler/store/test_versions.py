"""Rows that older and newer schedulers share during an upgrade."""

import json
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import pytest
from packaging.version import Version
from pydantic import BaseModel

from crawlplatform import __version__
from crawlplatform.errors import InvalidError
from crawlplatform.protocol import Role
from crawlplatform.rules.domain_rules import Rule
from crawlplatform.rules.proxy import Proxy
from crawlplatform.versions import Since
from scheduler.policy.specs import DomainSpec, JobSpec, ScheduleSpec
from scheduler.policy.states import Reason
from scheduler.store.auth import tokens
from scheduler.store.cluster import domains, proxies
from scheduler.store.jobs import jobs, replays
from scheduler.store.schedules import schedules
from scheduler.store.tables import (
    DomainRule,
    Job,
    ProxyRow,
    Row,
    Schedule,
    ScheduleHealthRow,
    Token,
)

RELEASED = json.loads((Path(__file__).parent / "stored_by_0.1.0.json").read_text())
# Enum values added since 0.1.0, by column or field. A 0.1.0 scheduler raises on reading one, so
# list a value here only once its writer checks the live replicas (see docs/development.md).
GUARDED_VALUES: dict[str, list[str]] = {
    "alerts.kind": ["disk_full", "watch", "repair"],
    "attempts.reason": ["bad_values"],
    "jobs.reason": ["bad_values"],
    "schedule_records.record.last.reason": ["bad_values"],
}


def stored_shape():
    """Return the fields of every model, and the values of every enum, that a column can hold."""
    fields, values = {}, {}

    def visit(kind, name):
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            for key, field in kind.model_fields.items():
                fields[f"{name}.{key}"] = field
                visit(field.annotation, f"{name}.{key}")
        elif isinstance(kind, type) and issubclass(kind, Enum):
            values[name] = [member.value for member in kind]
        elif get_origin(kind) is Literal:
            values[name] = list(get_args(kind))
        else:
            for inner in get_args(kind):
                visit(inner, name)

    for table in Row.metadata.tables.values():
        for column in table.columns:
            kind = getattr(column.type, "model", None) or getattr(column.type, "enum", None)
            visit(kind, f"{table.name}.{column.name}")
    return fields, values


def test_every_field_added_to_a_stored_model_is_marked_with_its_version():
    fields, _ = stored_shape()
    released = {f"{owner}.{key}" for owner, keys in RELEASED["fields"].items() for key in keys}

    assert released <= fields.keys()
    for name in sorted(fields.keys() - released):
        since = [each for each in fields[name].metadata if isinstance(each, Since)]
        assert since, f'{name} is new: annotate it with Since("{__version__}")'
        assert Version("0.1.0") < Version(since[0].version) <= Version(__version__), name
        if name.rpartition(".")[0] in RELEASED["fields"]:
            assert not fields[name].is_required(), f"{name} needs a default, for existing rows"


def test_no_value_is_added_to_a_stored_enum_without_a_guard():
    _, values = stored_shape()

    for name, released in RELEASED["values"].items():
        assert set(values[name]) == {*released, *GUARDED_VALUES.get(name, [])}, name


class LaterJob(JobSpec):
    later_key: Annotated[int, Since("0.10.0")] = 0


class LaterSchedule(ScheduleSpec, LaterJob):
    pass


class LaterRule(DomainSpec):
    later_key: Annotated[int, Since("0.10.0")] = 0


@pytest.mark.parametrize(
    "accept",
    [
        lambda tx, **key: jobs.submit(tx, LaterJob(spider="shop", **key)),
        lambda tx, **key: schedules.resolve(
            tx, "s", LaterSchedule(spider="shop", every="1h", **key)
        ),
        lambda tx, **key: domains.resolve(tx, "a.com", LaterRule(**key)),
    ],
    ids=["job", "schedule", "domain"],
)
def test_a_new_key_is_refused_only_while_an_older_replica_is_alive(driver, accept):
    driver.start_replica("new:1", "0.10.0")
    driver.start_replica("old:1", "0.9.0")

    driver.do(accept, later_key=0)
    with pytest.raises(InvalidError, match=r"^later_key: .* version 0\.10\.0 .* old:1 has 0\.9\.0"):
        driver.do(accept, later_key=5)
    driver.pass_time(seconds=16)
    driver.start_replica("new:1", "0.10.0")
    driver.do(accept, later_key=5)


def test_an_argument_name_that_the_first_release_cannot_read_waits_for_its_replicas(driver):
    assert driver.job(driver.submit(args={"qs:page[size]": 9})).spec.args == {"qs:page[size]": "9"}
    driver.start_replica("old:1", "0.1.0")

    with pytest.raises(InvalidError, match=r"^args\.qs:page: .* old:1 has 0\.1\.0"):
        driver.submit(args={"qs:page": "2"})


def test_an_unknown_enum_value_is_shown_as_it_is_and_grants_nothing(driver):
    job_id = driver.submit()
    driver.do(tokens.add, "t", Role.ADMIN, "secret")
    driver.overwrite(Job.reason, "repaired", id=job_id)
    driver.overwrite(Token.role, "auditor")

    role = driver.do(tokens.authenticate, "secret").role

    assert [job.reason for job in driver.do(jobs.list_newest, limit=9)] == ["repaired"]
    assert not any(map(role.covers, Role))
    with pytest.raises(ValueError, match="repaired"):
        Reason("repaired")


def test_changing_a_row_keeps_the_keys_that_a_later_version_put_in_it(driver):
    driver.schedule()
    driver.do(domains.save, "a.com", Rule(paused=True))
    proxies.add(driver.db, [Proxy(host="a", port=1)], replace=False)
    columns = (Schedule.spec, ScheduleHealthRow.record, DomainRule.rule, ProxyRow.proxy)
    for column in columns:
        driver.edit(column, {"later": [1]})

    driver.do(schedules.set_paused, "s", paused=True)
    driver.do(domains.set_paused, "a.com", paused=False)
    proxies.add(driver.db, [other := Proxy(host="b", port=1)], replace=False)
    driver.do(proxies.remove, other.id)

    assert [driver.raw(column)["later"] for column in columns] == [[1]] * 4
    assert (driver.raw(Schedule.spec)["paused"], driver.raw(DomainRule.rule)["paused"]) == (
        True,
        None,
    )


def test_a_proxy_of_an_unknown_tier_is_kept_and_not_used(driver):
    proxies.add(driver.db, [mobile := Proxy(host="a", port=1)], replace=False)
    driver.edit(ProxyRow.proxy, {"tier": "mobile"})

    proxies.add(driver.db, [Proxy(host="b", port=1)], replace=True)

    assert [proxy.host for proxy in driver.do(proxies.pool)] == ["b"]
    assert driver.raw(ProxyRow.proxy, id=mobile.id)["tier"] == "mobile"


def test_a_job_that_a_later_version_started_is_not_called_complete_or_run_again(driver):
    job_id = driver.submit(archive=True)
    attempt = driver.start()
    driver.edit(Job.spec, {"checks": {"later": {"price": {"min": 1}}}})

    attempt.succeed()

    job = driver.job(job_id)
    assert (job.state, job.complete) == ("succeeded", False)
    assert "Part of its spec was not applied (checks.later: this scheduler has" in job.message
    for run_again in (jobs.retry, replays.submit):
        with pytest.raises(InvalidError, match=r"^checks\.later: "):
            driver.do(run_again, job)
