"""Finds the settings of a job that will have no effect, as far as that is known before it runs."""

import re
from difflib import get_close_matches

from crawlplatform.job_limits import LIMITS, explain_if_looser
from crawlplatform.protocol import MAX_WARNINGS, ProjectSettings
from scheduler.policy.permissions import SUBMIT_SETTINGS
from scheduler.policy.specs import JobSpec

MIN_SIMILARITY = 0.9
MAX_CHECKED = 100  # looking for a similar name takes a millisecond
ALWAYS_IGNORED = {
    "LOG_FILE_APPEND": "the log is stored with the job, and not in a file",
    "SCHEDULER_DISK_QUEUE": "JOBDIR is turned off",
    "SCHEDULER_START_DISK_QUEUE": "JOBDIR is turned off",
}
QUEUE_SETTINGS = re.compile(r"DUPEFILTER_.*|SCHEDULER_.*")


def find_ignored(
    spec: JobSpec, project: ProjectSettings | None, *, is_resumable: bool
) -> list[str]:
    """``project`` is None for a release whose settings are not known."""
    names = sorted(spec.settings)[:MAX_CHECKED]
    warnings = (_explain(spec, name, project, is_resumable) for name in names)
    return list(filter(None, warnings))[:MAX_WARNINGS]


def _explain(spec: JobSpec, name: str, project: ProjectSettings | None, is_resumable: bool) -> str:
    if why := ALWAYS_IGNORED.get(name):
        return f"The job's {name} is ignored: {why}."
    if is_resumable and QUEUE_SETTINGS.fullmatch(name):
        return f"The job's {name} is ignored: a job with a frontier or tasks has its own queue."
    if project is None:
        return ""
    if name in LIMITS:
        own = (project.limits | project.spider_limits.get(spec.spider, {})).get(name)
        return "" if own is None else explain_if_looser(name, spec.settings[name], own)
    # A project may read a setting that it does not define, so only a near miss is suspicious.
    known = {*project.names, *SUBMIT_SETTINGS}
    if name not in known and (close := get_close_matches(name.upper(), known, 1, MIN_SIMILARITY)):
        return (
            f"The job's {name} is not a setting of Scrapy or of the project, and may be ignored; "
            f"did you mean {close[0]}?"
        )
    return ""
