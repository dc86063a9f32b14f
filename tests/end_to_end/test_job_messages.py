"""What a job says about the HTTP cache, its arguments and settings, and code that is missing."""

import json
from urllib.parse import urlencode

import pytest

from scheduler.local.eggs import built_in_egg
from tests.support.cluster import Cluster
from tests.support.dashboard_client import logged_in
from tests.support.sites import Reply
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

RFC2616 = {"HTTPCACHE_POLICY": "scrapy.extensions.httpcache.RFC2616Policy"}
YEARLY = {"project": "workshop", "cron": "0 0 1 1 *"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_REDIS_URL=redis.url) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("workshop")
        yield cluster


def finish(api, spider, url, args=(), **spec):
    return api.finish(spider, project="workshop", args={"url": url, **dict(args)}, **spec)


def open_alerts(api, subject):
    return [a for a in api.all("/api/alerts") if a["subject"] == subject and not a["closed_at"]]


def test_a_schedule_that_is_answered_from_the_cache_is_flagged_until_it_is_not(cluster, api, site):
    spec = YEARLY | {"spider": "cached", "args": {"url": site.chain(3)}}

    def run(**more):
        api.call("PUT", "/api/schedules/prices", spec | more)
        return api.wait(api.call("POST", "/api/schedules/prices/run")["id"])

    first, second = run(), run()

    assert (first["complete"], first["message"]) == (True, "3 items from 3 pages.")
    assert (second["state"], second["complete"]) == ("succeeded", False)
    assert "3 of 3 pages came from the project's HTTP cache and none from" in second["message"]
    [alert] = until(lambda: open_alerts(api, "prices"), "an alert")
    assert alert["title"] == "prices is not reaching its site"
    assert "not reaching its site" in logged_in(cluster.urls[0], cluster.token).read(alert["page"])

    assert run(settings={"HTTPCACHE_ENABLED": False})["complete"]
    assert not open_alerts(api, "prices")


def test_a_revalidated_page_is_fresh_unless_the_site_failed(api, site):
    status = 200
    site.pages["/"] = lambda: Reply("" if status == 304 else "<title>a", status, {"ETag": '"1"'})
    finish(api, "cached", site.url, settings=RFC2616)

    status = 304
    confirmed = finish(api, "cached", site.url, settings=RFC2616)
    status = 503
    failed = finish(api, "cached", site.url, settings=RFC2616)

    assert (
        confirmed["stats"]["httpcache/revalidate"] == failed["stats"]["httpcache/revalidate"] == 1
    )
    assert (confirmed["complete"], confirmed["message"]) == (True, "1 item from 1 page.")
    assert not failed["complete"]
    assert "1 of 1 page came from the project's HTTP cache" in failed["message"]


def test_an_error_that_the_cache_repeats_is_named_as_such(api, site):
    site.pages["/"] = Reply(status=403)
    finish(api, "cached", site.url)

    assert "HTTP 403 from the HTTP cache" in finish(api, "cached", site.url)["message"]


def test_workers_and_tasks_count_their_cached_pages_and_sum_their_stats(api, site):
    site.web(20)
    finish(api, "cached", f"{site.url}/0")
    urls = [f"{site.url}/{number}" for number in range(4)]
    api.finish("tasks", project="workshop", tasks=urls[:3])

    crawl = finish(api, "cached", f"{site.url}/0", workers=2)
    tasks = api.finish("tasks", project="workshop", tasks=urls, workers=2, batch_size=1)

    assert not crawl["complete"]
    assert "came from the project's HTTP cache and none from the site" in crawl["message"]
    assert tasks["complete"]
    assert tasks["message"].endswith("3 of 4 pages came from the project's HTTP cache.")
    assert (tasks["stats"]["item_scraped_count"], tasks["stats"]["httpcache/hit"]) == (4, 3)


def test_stats_are_scrapys_own_and_are_left_out_of_lists(cluster, api, site):
    job = finish(api, "pages", site.chain(3))

    assert job["stats"]["downloader/response_status_count/200"] == 3
    assert job["stats"]["finish_reason"] == "finished"
    assert {each["stats"] for each in api.all("/api/jobs")} == {None}
    lines = cluster.crawlctl("jobs", "show", job["id"]).stdout.splitlines()
    assert ["item_scraped_count", "3"] in map(str.split, lines)


@pytest.mark.parametrize(
    ("spider", "spec", "words"),
    [
        ("site", {"args": {"dept": "2"}}, "no argument 'dept'; did you mean 'depth'? Its argum"),
        ("site", {"args": {"colour": "2"}}, "site has no argument 'colour'. Its arguments are: "),
        ("site", {"args": {"depth": "deep"}}, "refused the value of 'depth': depth must be"),
        ("shop", {"args": {"serach": "tea"}}, "'search'? Its arguments are: search, url."),
        ("parcels", {"args": {"ulr": "x"}, "tasks": ["1"]}, "'url'? Its arguments are: url."),
    ],
)
def test_a_mistyped_argument_fails_once(api, spider, spec, words):
    if "crawlplatform" not in api.get("/listprojects.json")["projects"]:
        api.deploy("crawlplatform", built_in_egg())

    job = api.finish(spider, project="crawlplatform", retries=2, **spec)

    assert (job["reason"], len(job["attempts"])) == ("cannot_start", 1)
    assert words in job["message"]


def test_an_unused_argument_and_a_limit_set_at_run_time_are_reported_when_known(cluster, site):
    options = ("-a", f"url={site.chain(1)}", "-a", "colour=red", "-s", "URLLENGTH_LIMIT=600")

    ran = cluster.crawlctl("run", "slow", "-p", "workshop", *options, "--wait")

    assert ran.returncode == 0
    assert "Warning: The argument 'colour' seems to have no effect" in ran.stderr
    assert "URLLENGTH_LIMIT = 600 is ignored: a job cannot loosen the project's 500" in ran.stderr


def test_an_ignored_setting_is_reported_wherever_it_is_submitted(cluster, api, site, tmp_path):
    warning = "The job's DOWNLOAD_DELAY = 0 is ignored: a job cannot loosen the project's 0.02."
    settings, args = {"DOWNLOAD_DELAY": 0, "DEPTH_LIMIT": 3}, {"url": site.chain(1)}
    spec = {"project": "workshop", "spider": "slow", "settings": settings, "args": args}
    form = urlencode(
        {"project": "workshop", "spider": "slow", "setting": "DOWNLOAD_DELAY=0"} | args
    )
    (tmp_path / "crawl.toml").write_text(
        '[schedules.s]\nproject="workshop"\nspider="slow"\ncron="0 0 1 1 *"\n'
        "settings={DOWNLOAD_DELAY=0}"
    )

    job = api.call("POST", "/api/jobs", spec)
    scheduled = json.loads(api.send("POST", f"/schedule.json?{form}").data)
    saved = api.call("PUT", "/api/schedules/s", spec | YEARLY)
    applied = cluster.crawlctl("apply", "--dry-run", cwd=tmp_path)

    assert job["warnings"] == scheduled["warnings"] == saved["warnings"] == [warning]
    assert applied.stderr == f"Warning: s: {warning}\n"
    assert api.wait(job["id"])["warnings"] == [warning]
    assert api.wait(scheduled["jobid"])["state"] == "succeeded"
    assert api.call("PUT", "/api/schedules/s", saved) == saved
    assert "warnings" not in api.get("/api/schedules/s")
    dashboard = logged_in(cluster.urls[0], cluster.token)
    for path in ("/schedules/s", f"/jobs/{job['id']}"):
        assert "DOWNLOAD_DELAY = 0 is ignored" in dashboard.read(path)


@pytest.mark.parametrize(
    ("where", "reason", "missing"),
    [
        ("init", "cannot_start", "The file 'workshop/data/words.txt'"),
        ("component", "cannot_start", "The module 'absent'"),
        ("start", "start_error", "The file 'workshop/data/words.txt'"),
        ("handler", "no_response", "The module 'absent'"),
        ("callback", "callback_errors", "The module 'absent'"),
        ("wrapped", "callback_errors", "The module 'absent'"),
        ("pipeline", "output_errors", "The file 'workshop/data/words.txt'"),
        ("caught", "missing_fields", "The file 'data/words.txt'"),
        ("signal", "finished", "The module 'absent'"),
        ("pillow", "finished", "The library Pillow"),
    ],
)
@pytest.mark.parametrize("resume", [False, True])
def test_a_missing_module_or_file_is_named(api, site, where, reason, missing, resume):
    checks = {"fields": {"title": 1}}

    job = finish(api, "lacks", site.chain(1), {"where": where}, checks=checks, resume=resume)

    assert job["reason"] == reason
    assert job["message"].count(missing) == 1
    assert "`crawlctl deploy`" in job["message"]
    assert "may have changed" not in job["message"]


def test_alerts_and_the_doctor_name_a_missing_module(cluster, api, site):
    spec = {"spider": "tasks", "tasks": [site.chain(1)], "args": {"module": "absent"}}
    api.call("PUT", "/api/schedules/ids", YEARLY | spec | {"alert_after": 1})

    job = api.wait(api.call("POST", "/api/schedules/ids/run")["id"])

    causes = [alert["cause"] for alert in open_alerts(api, "ids")]
    assert len(causes) == 2
    for text in (job["message"], *causes, cluster.crawlctl("doctor", "--json").stdout):
        assert "The module 'absent' is missing on the node" in text
