"""Checks the guarantees from outside the cluster, using the API, SQL and the process table."""

import json
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

import psutil

from crawlplatform.protocol import MAX_CRASHES
from scheduler.cli.connection import every_result
from tests.chaos.deployment import CANARY, CLOCK_STEP
from tests.chaos.isolation import check_canary, check_limit, judged_windows
from tests.chaos.storage import check_storage, count_compacted
from tests.chaos.workload import BYSTANDER_PAGES, CONCURRENCY, LIMITED_PAGES, RATE
from tests.support.cluster import is_fork_server, owned_by


def audit(run, *, judges_canary):
    """Return the violations, and counts of what was checked."""
    api, workload = run.cluster.api, run.workload
    jobs = list(every_result(api, "/api/jobs", limit=1000))[::-1]
    (run.cluster.folder / "jobs.json").write_text(json.dumps(jobs))
    violations, checked = [], Counter()
    for name, plan in workload.plans.items():
        windows = list(every_result(api, f"/api/coverage/{name}", limit=1000))[::-1]
        own = [job for job in jobs if job["schedule"] == name]
        violations += (f"{name}: {text}" for text in check_schedule(plan, windows, own))
        violations += (f"{name}: {text}" for text in check_feed(api, name, own))
        checked.update(f"{window['outcome']} windows" for window in windows)
        if name == CANARY and judges_canary:
            violations += check_canary(judged := judged_windows(plan, windows, run.injections))
            checked["windows of the canary outside central faults"] = len(judged)
    for job in jobs:
        violations += (f"job {job['id']}: {text}" for text in check_job(run, job))
        why = f" ({job['reason']})" if job["state"] == "failed" else ""
        checked[f"{job['state']} jobs of {job['schedule'] or job['spec']['spider']}{why}"] += 1
        checked["jobs that gave up a request"] += gave_up_a_request(job)
        checked.update(f"{each['reason']} attempts" for each in job["attempts"])
    times = workload.limited_site.times()
    violations += check_limit(times, run.injections, rate=RATE, concurrency=CONCURRENCY)
    checked["requests to the limited site"] = len(times)
    checked["answers of 304"] = len(
        workload.site.not_modified + workload.frontier_site.not_modified
    )
    if not any(job["state"] == "succeeded" for job in jobs if job["schedule"]):
        violations.append("no job succeeded, so no items were checked")
    violations += check_storage(run.cluster)
    checked["compacted jobs"] = count_compacted(run.cluster)
    violations += leftovers(run.cluster)
    violations += (f"{key} is left in Redis" for key in run.cluster.redis.keys("crawl:*:job:*"))
    return violations, +checked


def check_ticks(plan, windows):
    step = timedelta(seconds=plan.seconds)
    times = []
    for window in windows:
        time = datetime.fromisoformat(window["planned_at"])
        if plan.first <= time <= plan.paused_by:
            times.append(time)
        # A wrong clock adds windows. Of those in the future, only the ones that ran may stay.
        elif (time - plan.first) % step or (time > plan.paused_by and not window["job"]):
            yield f"{window['planned_at']} should have no tick, but is {window['outcome']}"
    # The schedule was paused at some time between `paused_after` and `paused_by`.
    grid = [plan.first + step * n for n in range((plan.paused_by - plan.first) // step + 1)]
    certain = [time for time in grid if time <= plan.paused_after]
    if times != grid[: len(times)] or len(times) < len(certain):
        yield f"ticks are missing or doubled: {sorted(set(times) ^ set(certain))[:5]}"


def check_schedule(plan, windows, jobs):
    yield from check_ticks(plan, windows)
    with_job = [(window["planned_at"], window["job"]) for window in windows if window["job"]]
    if sorted(with_job) != sorted((job["planned_at"], job["id"]) for job in jobs):
        yield "its ticks and its jobs do not match one to one"
    good = {job["id"] for job in jobs if job["state"] == "succeeded"}
    for window in windows:
        if window["outcome"] in ("pending", "active") or not window["message"]:
            yield f"{window['planned_at']} is not accounted for"
        if (window["outcome"] in ("complete", "partial")) != (window["job"] in good):
            yield f"{window['planned_at']} disagrees with its job"
    for earlier, later in pairwise(job for job in jobs if job["started_at"]):
        ended, started = earlier["finished_at"], true_time(later["started_at"], plan)
        if not ended or started < true_time(ended, plan):
            yield f"jobs {earlier['id']} and {later['id']} were active together"


def true_time(text, plan):
    """Undo the step of the clock, if any, under which a time was recorded."""
    time, step = datetime.fromisoformat(text), timedelta(seconds=CLOCK_STEP)
    middle = plan.first + (plan.paused_by - plan.first) / 2
    return time - round((time - middle) / step) * step


def check_feed(api, name, jobs):
    entries, path = [], f"/api/schedules/{name}/feed"
    while page := api.all(path, cursor=entries[-1]["cursor"] if entries else None):
        entries += page
    good = [job["id"] for job in jobs if job["state"] == "succeeded"]
    if [(each["job"], each["item"]) for each in entries] != [
        (j, i) for j in good for i in api.items(j)
    ]:
        yield "its feed is not the items of its good jobs"


def check_job(run, job):
    if not job["finished_at"] or any(not each["finished_at"] for each in job["attempts"]):
        yield f"it is left active: {job['message']}"
    if job["spec"]["spider"] == "site":
        yield from check_bystander(run, job)
    if job["schedule"]:
        items = run.cluster.api.items(job["id"])
        yield from check_webhook_and_archive(run, job, items)
        if job["state"] == "succeeded":
            yield from ITEM_CHECKS.get(job["schedule"], check_chain)(run, job, items)


def check_chain(run, job, items):
    expected = run.workload.browser_titles if job["spec"]["engine"] else run.workload.titles
    if [item["title"] for item in items] != expected or job["items"] != len(items):
        yield f"its items are not the site's: {[item['title'] for item in items]}"
    if (writers := {item["attempt"] for item in items}) != {str(len(job["attempts"]))}:
        yield f"it has items from attempts {sorted(writers)}, of {len(job['attempts'])}"
    if {datetime.fromisoformat(item["planned_at"]) for item in items} != {
        datetime.fromisoformat(job["planned_at"])
    }:
        yield "its items were made for another window"


def check_frontier(run, job, items):
    titles, expected = Counter(item["title"] for item in items), run.workload.frontier_titles
    if gave_up_a_request(job) and titles <= Counter(expected):
        return
    if titles != Counter(expected) or not job["complete"]:
        wrong = {title: titles[title] for title in expected if titles[title] != 1}
        yield f"its items are not the site's: {wrong}. {job['message']}"


def gave_up_a_request(job):
    """Whether the job says that it is partial, because faults killed a request's every worker."""
    deaths = sum(each["reason"] in ("crashed", "lost") for each in job["attempts"])
    says_so = not job["complete"] and f"{MAX_CRASHES} workers died while" in job["message"]
    return says_so and deaths >= MAX_CRASHES


def check_count(expected, _run, _job, items):
    if (len(items), len(set(map(str, items)))) != (expected, expected):
        yield f"it has {len(items)} items, and not {expected} different ones"


def check_webhook_and_archive(run, job, items):
    events = {
        (each["id"], each["state"]) for each in run.workload.events if each["job"] == job["id"]
    }
    if [state for _, state in events] != [job["state"]]:
        yield f"its webhooks were {events}"
    if job["spec"]["archive"] and items:
        archived = {url.rpartition("/")[2] for url in run.cluster.api.pages(job["id"])}
        if missing := {item["title"] for item in items} - archived:
            yield f"its archive lacks the pages of {sorted(missing)[:5]}"


def check_tasks(run, job, items):
    """Faults can use up a good task's three tries. It must then be failed, and have no item."""
    found = run.cluster.api.all(f"/api/jobs/{job['id']}/tasks", limit=1000)
    done = sorted(each["key"] for each in found if each["state"] == "succeeded")
    failed = {each["key"] for each in found if (each["state"], each["tries"]) == ("failed", 3)}
    if sorted(item["title"] for item in items) != done or len(done) != job["tasks"]["succeeded"]:
        yield "its items are not those of the tasks that succeeded"
    if sorted([*done, *failed]) != [*run.workload.keys, "poison"] or job["complete"]:
        yield f"its tasks are not accounted for: {job['tasks']}"
    if "poison" not in failed or len(failed) > 2:
        yield f"the task that kills its process did not fail alone: {sorted(failed)}"


def check_bystander(run, job):
    """A hostile page costs its job's good site nothing. Other faults may use up its tries."""
    api, url = run.cluster.api, run.workload.bystander_site.url
    tasks = api.all(f"/api/jobs/{job['id']}/tasks")
    [task] = [each for each in tasks if each["key"].startswith(url)]
    titles = sorted(each["title"] for each in api.items(job["id"]) if each["url"].startswith(url))
    crashes = sum(each["state"] == "failed" for each in job["attempts"])
    if task["state"] == "succeeded" and titles != list(map(str, range(BYSTANDER_PAGES))):
        yield f"its good site gave the pages {titles}"
    if task["state"] != "succeeded" and crashes < 3:
        yield f"its good site failed: {task}"
    if any(each["reason"] == "memory" for each in job["attempts"]):
        yield "a page made an attempt run out of memory"


ITEM_CHECKS = {
    "frontier": check_frontier,
    "tasks": check_tasks,
    **dict.fromkeys(("limited-a", "limited-b"), partial(check_count, LIMITED_PAGES)),
    CANARY: partial(check_count, 1),
}


def leftovers(cluster):
    """Describe each process that should have ended, and each service that should not have."""
    services = {each.process.pid for each in (*cluster.schedulers, *cluster.nodes.values())}
    running = {
        each.pid for each in owned_by(cluster.owner) if not is_nodes_fork_server(each, services)
    }
    return [
        *(f"process {pid} is left over" for pid in running - services),
        *(f"service {pid} ended by itself" for pid in services - running),
    ]


def is_nodes_fork_server(process, nodes):
    with suppress(psutil.Error):
        return is_fork_server(process) and process.ppid() in nodes
    return False
