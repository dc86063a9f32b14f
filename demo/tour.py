"""`make run`: starts the practice sites and a cluster, deploys the egg and adds schedules."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from crawlplatform.client import Client
from crawlplatform.cluster_file import DEFAULT_FOLDER, ClusterAccess, find_cluster
from crawlplatform.errors import CrawlError, NotFoundError, UnavailableError
from demo import cinema, county, shop
from demo.practice import PracticeSite
from scheduler.cli.output import printable
from scheduler.policy.alerts import AlertKind, WatchedItem
from scheduler.policy.states import State
from scheduler.sockets import free_port

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
FOLDER = Path(os.environ.get("CRAWL_DIR", DEFAULT_FOLDER))
SCHEDULER_PORT = int(os.environ.get("PORT", "6800"))
REPAIR_HINT = """
To see a repair, open {}/staff/redesign
The shop's next job fails. A link to new selectors follows, with a button that applies them.
"""


def main() -> int:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    sites = {
        f"http://127.0.0.1:{shop.PORT}": shop.Shop(free_port("127.0.0.1", shop.PORT)),
        f"http://localhost:{cinema.PORT}": cinema.Cinema(free_port("127.0.0.1", cinema.PORT)),
        f"http://127.0.0.1:{county.PORT}": county.County(free_port("127.0.0.1", county.PORT)),
    }
    for name, usual in shop.RIVAL_PORTS.items():
        sites[f"http://127.0.0.1:{usual}"] = shop.Shop(free_port("127.0.0.1", usual), rival=name)
    for site in sites.values():
        site.open()
    port = free_port("127.0.0.1", SCHEDULER_PORT)
    command = [str(BIN / "crawlctl"), "up", "--dir", str(FOLDER), "--port", str(port), "--json"]
    # `up` gets its own session. Otherwise Ctrl-C would reach it from the terminal as well as from
    # stop_cluster, and it would skip the grace period.
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as up:
        try:
            assert up.stdout is not None
            say("Starting a scheduler and a scrapyd node...")
            if up.stdout.readline():
                run_tour(find_cluster(FOLDER), sites, up)
        except KeyboardInterrupt:
            say("\nStopping. `make run` carries on with the same data.")
            return 0
        except (CrawlError, subprocess.CalledProcessError) as error:
            say(f"The demo cannot go on: {error}")
        finally:
            stop_cluster(up)
    return 1


def run_tour(
    access: ClusterAccess, sites: dict[str, PracticeSite], up: subprocess.Popen[bytes]
) -> None:
    """Deploy, apply the schedules, print the addresses, and then print jobs and alerts.

    The keys of ``sites`` are the URLs in crawl.toml. A site's real URL differs if that port was
    taken.
    """
    client = Client(access.urls, access.token)
    env = os.environ | {"CRAWL_URL": access.urls[0], "CRAWL_TOKEN": access.token}
    say("Deploying the example spiders with scrapyd-deploy...")
    run_quietly([BIN / "scrapyd-deploy", "cluster"], env)
    with tempfile.TemporaryDirectory() as scratch:
        schedules = (ROOT / "demo" / "crawl.toml").read_text(encoding="utf-8")
        file = Path(scratch) / "crawl.toml"
        default_url = re.compile("|".join(sites))
        file.write_text(default_url.sub(lambda url: sites[url[0]].url, schedules), encoding="utf-8")
        say("Applying the schedules in demo/crawl.toml...")
        run_quietly([BIN / "crawlctl", "apply", file], env)
    node = next(each for each in client.get("/api/nodes")["results"] if each["alive"])
    shop_url, cinema_url, county_url, *rival_urls = (site.url for site in sites.values())
    login = client.call("POST", "/api/logins")["path"]
    say(f"""
  dashboard       {access.urls[0]}{login}
  practice shop   {shop_url}
  its rivals      {"  ".join(rival_urls)}
  practice cinema {cinema_url}
  practice county {county_url}
  API             {access.urls[0]}/docs
  scrapyd node    {node["url"]}  (any user name; the password is the token)

In another terminal, after `. .venv/bin/activate`:
  crawlctl dashboard  prints a new link, since each link works only once
  crawlctl env        prints the token
  crawlctl jobs       then: crawlctl items JOB, crawlctl logs JOB, crawlctl coverage

Jobs appear below as they finish; cron fires at the top of the minute. Within two minutes, a rival's
price drop appears too, as an alert with a link to its chart. Ctrl-C stops everything.
""")
    print_news(client, up, access.urls[0], shop_url)


def run_quietly(command: list[str | Path], env: dict[str, str]) -> None:
    """Run a command in the checkout, and print its output only if it fails."""
    done = subprocess.run(
        command, cwd=ROOT, env=env, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        say(done.stdout.decode(errors="replace"))
    done.check_returncode()


def print_news(client: Client, up: subprocess.Popen[bytes], dashboard: str, shop_url: str) -> None:
    """Print each job that finishes, and each alert of a watch or a repair."""

    def news() -> list[dict[str, Any]]:
        alerts = reversed(client.get("/api/alerts", limit=20)["results"])
        return [each for each in alerts if each["kind"] in (AlertKind.WATCH, AlertKind.REPAIR)]

    def finished() -> dict[str, dict[str, str]]:
        jobs = reversed(client.get("/api/jobs", limit=50)["results"])
        return {job["id"]: job for job in jobs if not State(job["state"]).active}

    shown, sampled, alerts = finished(), set(), news()
    while up.poll() is None:
        time.sleep(0.5)
        with suppress(UnavailableError, NotFoundError):
            before, shown = shown, finished()
            for job in (job for job in shown.values() if job["id"] not in before):
                name = "(repair)" if job["is_repair"] else job["schedule"] or job["spider"]
                verdict = f"{job['state']}: {job['message']}"
                say(f"{time.strftime('%X')}  {name:<12} {job['id']}  {verdict}")
                if name not in sampled and job["items"] and not job["is_repair"]:
                    sampled.add(name)
                    first = next(client.stream(f"/api/jobs/{job['id']}/items")).partition(b"\n")[0]
                    say(f"{'':10}{first.decode(errors='replace')}")
                    if name == "shop-prices":  # a repair needs this good job to compare with
                        say(REPAIR_HINT.format(shop_url))
            known, alerts = {(each["page"], each["title"]) for each in alerts}, news()
            for alert in (each for each in alerts if (each["page"], each["title"]) not in known):
                print_alert(alert, dashboard)


def print_alert(alert: dict[str, Any], dashboard: str) -> None:
    say(f"{time.strftime('%X')}  ALERT {alert['title']}")
    if alert["kind"] == AlertKind.REPAIR:
        say(f"{'':10}{dashboard}{alert['page']}")
    for item in (WatchedItem(**each) for each in alert["items"]):
        say(f"{'':10}{printable(item.summary)}")
        if item.chart:
            say(f"{'':10}chart: {dashboard}{item.chart}")


def stop_cluster(up: subprocess.Popen[bytes]) -> None:
    """Stop `crawlctl up`. A second Ctrl-C is forwarded, and makes it skip the grace period."""
    signal.signal(signal.SIGINT, lambda *_: up.terminate())
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)
    up.terminate()
    up.wait()


def say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    sys.exit(main())
