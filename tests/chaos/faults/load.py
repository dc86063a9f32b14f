"""Faults that users and sites cause: pages that are hard to read, and crowds of callers."""

import secrets
from contextlib import suppress
from functools import partial

from crawlplatform.errors import UnavailableError
from tests.chaos.deployment import BROWSER
from tests.chaos.faults.recovery import Recovery
from tests.support import crowds, hanging_pages, hostile_pages

PAGE_SIZE = 30 * hostile_pages.MB
MAX_JOB_SECONDS = 60
CROWD_SECONDS = (3, 10)


def costly_page(run):
    kind = run.random.choice(list(hostile_pages.KINDS))
    run.workload.hostile_site.pages[f"/{kind}"] = partial(hostile_pages.KINDS[kind], PAGE_SIZE)
    return crawl_beside_good_site(run, kind)


def hanging_page(run):
    name = run.random.choice([*hanging_pages.FAILING, *hanging_pages.USABLE])
    return crawl_beside_good_site(run, name, engine="auto", labels=[BROWSER])


def crawl_beside_good_site(run, name, **spec):
    """Submit a job with two tasks. The audit checks that the good one does not suffer."""
    workload, job_id = run.workload, f"{name}-{secrets.token_hex(4)}"
    if not run.is_available(workload.hostile_site):
        return None
    spec |= {"id": job_id, "project": "crawlplatform", "spider": "site", "retries": 3}
    spec["tasks"] = [f"{workload.hostile_site.url}/{name}", f"{workload.bystander_site.url}/0"]
    with suppress(UnavailableError):
        run.impatient_api.call("POST", "/api/jobs", spec)
        return Recovery(
            [workload.hostile_site],
            after=MAX_JOB_SECONDS,
            or_when=lambda: run.impatient_api.job(job_id)["finished_at"],
        )
    return None


def crowd_of_callers(run):
    if not run.is_available(crowds):
        return None
    job = run.workload.large_job
    make = run.random.choice(
        [
            partial(crowds.url_callers, page_url=f"{run.workload.bystander_site.url}/0"),
            partial(crowds.readers, path="/api/jobs"),
            partial(crowds.stalled_readers, path=f"/api/jobs/{job}/items"),
            partial(crowds.log_followers, job_id=running_job(run) or job),
            crowds.stalled_senders,
        ]
    )
    crowd = make(run.random.choice(run.cluster.urls), run.crowd_token).start()
    return Recovery([crowds], crowd.stop, run.random.uniform(*CROWD_SECONDS))


def running_job(run):
    with suppress(UnavailableError):
        return run.pick(job["id"] for job in run.impatient_api.all("/api/jobs", state="running"))
    return None
