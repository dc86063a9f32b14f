"""Stored JSON documents that older and newer versions share."""

import json
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ValidationError

from crawlplatform.protocol import Report
from crawlplatform.versions import Since
from scheduler.policy import documents
from scheduler.policy.check_specs import Checks
from scheduler.policy.schedule_health import ScheduleHealth
from scheduler.policy.specs import JobSpec, ScheduleSpec


class LaterChecks(Checks):
    later: Annotated[dict[str, int], Since("0.4.0")] = {}


class LaterSpec(JobSpec):
    later_key: Annotated[str | None, Since("0.3.0")] = None
    checks: LaterChecks = LaterChecks()
    steps: Annotated[list[LaterChecks], Since("0.3.0")] = []


def load(model, **stored):
    return documents.load(model, json.dumps(stored))


def stored(document):
    return json.loads(documents.dump(document))


def test_new_fields_that_are_not_used_are_not_stored():
    assert stored(LaterSpec(spider="a", later_key=None)) == stored(JobSpec(spider="a"))


def test_new_fields_that_are_used_are_stored_and_named_at_any_depth():
    spec = LaterSpec(spider="a", checks={"later": {"price": 1}}, steps=[{}, {"later": {"a": 2}}])

    used = {each.name: each.version for each in documents.new_fields(spec) if each.is_used}

    assert used == {"checks.later": "0.4.0", "steps": "0.3.0", "steps.1.later": "0.4.0"}
    assert ["later" in step for step in stored(spec)["steps"]] == [False, True]
    assert documents.load(LaterSpec, documents.dump(spec)) == spec


@pytest.mark.parametrize(
    ("later", "unknown"),
    [
        ({"later": [{"field": "price"}]}, ["later"]),
        ({"checks": {"min_items": 5, "later": {}}}, ["checks.later"]),
        ({"proxy": "mobile"}, ["proxy"]),
        ({"key": {"fields": ["a"]}}, ["key"]),
        ({"workers": 5000, "timeout": "1w"}, ["timeout", "workers"]),
        ({"engine": "stealth"}, ["spec"]),
    ],
)
def test_what_a_later_version_stored_is_named_and_written_back(later, unknown):
    spec = load(JobSpec, spider="a", retries=7, **later)

    assert (spec.spider, spec.retries, documents.unknown_keys(spec)) == ("a", 7, unknown)
    assert (
        stored(spec.model_copy(update={"priority": 3})).items() >= {**later, "priority": 3}.items()
    )


def test_the_known_part_of_a_nested_value_is_still_read():
    report = load(Report, lost_requests={"count": 4, "hosts": ["a"]})

    assert report.lost_requests.count == 4


def test_a_value_that_this_version_changes_replaces_the_one_that_it_could_not_read():
    health = load(ScheduleHealth, failures="many", trend=1)

    changed = stored(health.model_copy(update={"failures": 2}))

    assert (changed["failures"], changed["trend"]) == (2, 1)


def test_a_partly_read_spec_stays_marked_and_can_be_shown():
    class View(BaseModel):
        spec: ScheduleSpec

    schedule = load(ScheduleSpec, spider="a", on_event="deploy")

    assert View(spec=schedule).spec.timing == "At times that this scheduler cannot work out"
    assert documents.unsupported(schedule.job_spec()).startswith("on_event: this scheduler has")
    assert schedule.job_spec() != JobSpec(spider="a")


@pytest.mark.parametrize("typo", [{"retrys": 1}, {"checks": {"min_item": 1}}])
def test_a_users_input_is_still_strict(typo):
    with pytest.raises(ValidationError, match="did you mean"):
        JobSpec(spider="a", **typo)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5000) | st.sampled_from(["", "a", "1h", "http"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("fields"), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from([*ScheduleSpec.model_fields, "later"]), JSON, max_size=4))
def test_any_stored_object_loads_and_survives_being_written_back(changes):
    spec = load(ScheduleSpec, **{"spider": "a", "every": "1h"} | changes)

    again = documents.load(ScheduleSpec, documents.dump(spec))

    assert documents.unknown_keys(again) == documents.unknown_keys(spec)
    assert stored(again).get("later") == changes.get("later")


@pytest.mark.parametrize("text", ["", "{", "[]", "null"])
def test_a_damaged_document_loads_as_unsupported(text):
    assert documents.unsupported(documents.load(JobSpec, text))
