import json

import pytest

from tests.support.cluster import run
from tests.support.sites import page

pytestmark = [pytest.mark.servers, pytest.mark.long]

FILE = """
[schedules.{name}]
project = "testbed"
spider = "counting"
cron = "{cron}"
"""


def write(cluster, **crons):
    text = "".join(FILE.format(name=name, cron=cron) for name, cron in crons.items())
    (cluster.folder / "crawl.toml").write_text(text)


def test_run_waits_and_the_results_can_be_read(cluster, site, tmp_path):
    site.pages["/"] = page("[bold]\x1b[2Jcafé")

    done = cluster.crawlctl(
        "run", "follow", "-p", "testbed", "-a", f"url={site.url}", "--wait", "--json"
    )
    job_id = json.loads(done.stdout)["id"]
    cluster.crawlctl("items", job_id, "-o", tmp_path / "out.jsonl")

    assert done.returncode == 0
    items = cluster.crawlctl("items", job_id).stdout
    assert json.loads(items)["title"].endswith("café")
    assert (tmp_path / "out.jsonl").read_text() == items
    assert "Spider closed (finished)" in cluster.crawlctl("logs", job_id, "--follow").stdout
    assert "1 item from 1 page" in cluster.crawlctl("jobs").stdout
    assert "attempt 1  succeeded on node-1" in cluster.crawlctl("jobs", "show", job_id).stdout
    assert json.loads(cluster.crawlctl("jobs", "--json").stdout)["results"][0]["id"] == job_id
    assert cluster.crawlctl("retry", job_id, "--wait").returncode == 0


def test_a_failed_job_fails_the_command_and_control_codes_are_escaped(cluster):
    code = "[red]\x1b]0;title\x07"
    done = cluster.crawlctl(
        "run", "exits", "-p", "testbed", "-a", f"code={code}", "--retries=0", "--wait"
    )

    assert done.returncode == 1
    assert "failed (start_error)" in done.stdout
    shown = cluster.crawlctl("jobs", "show", done.stdout.split()[1]).stdout
    assert r"code=[red]\x1b]0;title\x07" in shown


def test_apply_shows_the_difference_and_writes_all_or_nothing(cluster, api):
    def crons():
        return {each["name"]: each["cron"] for each in api.all("/api/schedules")}

    write(cluster, a="@yearly", b="@yearly")
    assert "Nothing was written" in cluster.crawlctl("apply", "--dry-run").stdout
    assert crons() == {}
    cluster.crawlctl("apply")
    cluster.crawlctl("schedules", "pause", "a")
    assert cluster.crawlctl("apply").stdout.endswith("Nothing to change.\n")

    write(cluster, a="@monthly", c="0 25 * * *")
    refused = cluster.crawlctl("apply")
    assert refused.returncode == 1
    assert refused.stderr == "Error: schedules.c.cron: '0 25 * * *' has a bad hour; use 0-23\n"
    assert crons() == {"a": "@yearly", "b": "@yearly"}

    write(cluster, a="@monthly")
    assert 'cron = "@monthly"  (was "@yearly")' in cluster.crawlctl("apply").stdout
    assert "- schedule b" in cluster.crawlctl("apply", "--prune").stdout
    assert crons() == {"a": "@monthly"}
    assert "paused" in cluster.crawlctl("schedules").stdout


@pytest.mark.parametrize(
    ("command", "env", "words"),
    [
        ("run nope", {}, "project: 'crawlplatform' is not deployed"),
        ("run counting -a oops", {}, "-a: write each as NAME=VALUE"),
        ("logs a/b?c", {}, "there is no"),
        ("apply missing.toml", {}, "missing.toml cannot be read"),
        ("coverage --since whenever", {}, "--since"),
        ("deploy .", {}, "no readable scrapy.cfg"),
        ("jobs", {"CRAWL_TOKEN": "wrong"}, "the token is unknown"),
        ("jobs", {"CRAWL_URL": "localhost:6800"}, "CRAWL_URL must hold"),
        ("jobs --dir nowhere", {}, "no cluster is running in nowhere"),
        ("serve --port 0", {"CRAWL_LOST_AFTER": "soon"}, "CRAWL_LOST_AFTER: 'soon' is not a"),
        ("serve --port 0", {"CRAWL_DATABASE_URL": "oracle://u:hunter2@x"}, "CRAWL_DATABASE_URL"),
        ("serve --port 0", {"CRAWL_TOKEN": "short"}, "at least 16 characters"),
        ("node --port 0 --dir node-1", {}, "a node is already running"),
        ("node --port 0 --label a/b", {}, "'a/b' is not allowed"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(cluster, command, env, words):
    done = cluster.crawlctl(*command.split(), **env)

    assert done.returncode == 1
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert "hunter2" not in done.stderr


def test_a_port_that_is_taken_is_named(cluster, tmp_path):
    done = run("crawlctl", "up", "--port", cluster.ports[0], cwd=tmp_path)

    assert done.returncode == 1
    assert f"port {cluster.ports[0]} (Address already in use)" in done.stderr
