"""Filling a cluster with one of everything, and reading it all back through the API."""

import hashlib
import secrets
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.release.eggs import ordinary_project
from tests.support.waiting import until

PASSWORD = "correct horse battery"
PARCELS = b"key,owner\n0,Ann\n1,Bo\n2,Cy\n"

# Fields that change by themselves, or that are put into words again each time they are read.
UNSTABLE = {"description", "next_at", "tries", "undelivered", "traffic", "standing"}


def configure(scheduler, site):
    """Deploy the project "shop", and give it a secret, a list of tasks and crawl.toml."""
    folder = scheduler.service.folder
    if not (folder / "project").exists():
        ordinary_project(folder / "project")
    scheduler.crawlctl("deploy", "project", "--version", secrets.token_hex(4))
    scheduler.send("PUT", "/api/projects/shop/secrets/SHOP_PASSWORD", json={"value": PASSWORD})
    scheduler.send("PUT", "/api/lists/parcels", body=PARCELS)
    template = Path(__file__).with_name("crawl.toml").read_text()
    (folder / "crawl.toml").write_text(template.replace("SITE", site.url))
    scheduler.crawlctl("apply", "crawl.toml")


def run_schedules(scheduler):
    """Leave ticks, good jobs, a failed job and an alert behind, and no job active."""

    def successes(schedule):
        assert scheduler.list("/api/jobs", schedule=schedule, state="failed") == []
        return len(scheduler.list("/api/jobs", schedule=schedule, state="succeeded"))

    prices, members = successes("prices"), successes("members")
    scheduler.post("/api/schedules/prices/resume")
    scheduler.post("/api/schedules/parcels/run")
    until(lambda: successes("prices") >= prices + 2, "two ticks of prices")
    scheduler.post("/api/schedules/prices/pause")
    until(lambda: successes("members") > members, "members to follow parcels")
    scheduler.post("/api/schedules/too-few/run")
    scheduler.wait_until_idle()
    until(lambda: alerts_about("too-few", scheduler), "an alert")


def alerts_about(subject, scheduler):
    return [alert for alert in scheduler.list("/api/alerts") if alert["subject"] == subject]


def read_everything(scheduler):
    """Return all the stored data that the API shows, by path."""
    found = {}

    def read_list(path, identifier):
        entries = {entry[identifier]: entry for entry in scheduler.list(path)}
        found[path] = entries
        return entries

    for job_id in read_list("/api/jobs", "id"):
        path = f"/api/jobs/{job_id}"
        found[f"{path}/items"] = scheduler.text(f"{path}/items")
        found[f"{path}/failures"] = scheduler.list(f"{path}/failures")
        found[f"{path}/webhooks"] = [each["id"] for each in scheduler.list(f"{path}/webhooks")]
        found[f"{path}/log"] = scheduler.text(f"{path}/log")
        if found["/api/jobs"][job_id]["tasks"]:
            found[f"{path}/tasks"] = scheduler.list(f"{path}/tasks")
        if found["/api/jobs"][job_id]["spec"]["archive"]:
            for name in read_list(f"{path}/archive", "name"):
                data = scheduler.send("GET", f"{path}/archive/{name}").data
                found[f"{path}/archive/{name}"] = hashlib.sha256(data).hexdigest()
    for name in read_list("/api/schedules", "name"):
        read_list(f"/api/coverage/{name}", "planned_at")
    latest = scheduler.get("/api/schedules/prices/latest")["id"]
    for path in (
        "/api/schedules/prices/export?format=csv",
        f"/api/jobs/{latest}/changes",
        f"/api/jobs/{latest}/history?key=1",
    ):
        found[path] = scheduler.text(path)
    found["/api/schedules/prices/feed"] = scheduler.feed("prices")
    found["/api/alerts"] = alerts_about("too-few", scheduler)
    found["/api/nodes"] = {node["id"]: node["name"] for node in scheduler.list("/api/nodes")}
    for crawl_id in read_list("/crawls", "id"):
        found[f"/status/{crawl_id}"] = scheduler.get(f"/status/{crawl_id}")
    read_list("/api/projects/shop/releases", "id")
    read_list("/api/projects/shop/secrets", "name")
    read_list("/api/proxies", "id")
    for path in ("/api/tokens", "/api/lists"):
        read_list(path, "name")
    found["/api/domains"] = [each for each in scheduler.list("/api/domains") if each["rule"]]
    found["/metrics"] = {
        f"{sample.name} {sorted(sample.labels.items())}": sample.value
        for sample in metric_samples(scheduler)
        if sample.name.startswith(("crawl_jobs_", "crawl_items_", "crawl_schedule_"))
    }
    return found


def metric_samples(scheduler):
    families = text_string_to_metric_families(scheduler.text("/metrics"))
    return [sample for family in families for sample in family.samples]


def differences(old, new, path=""):
    """Yield each old value that the new data lacks or has changed. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - UNSTABLE:
            yield from differences(old[key], new.get(key, "<missing>"), f"{path} {key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path} {position}")
    elif old != new:
        yield f"{path}: {old!r} became {new!r}"
