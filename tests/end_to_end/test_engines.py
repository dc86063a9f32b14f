"""Engine escalation and the browser, with real Chromium. The tests check what reaches the site."""

import signal
import threading
from collections import Counter
from contextlib import closing

import psutil
import pytest

from crawlplatform.cluster.connection import PREFIX, Connection
from tests.support.cluster import Cluster, browser_parts, owned_by
from tests.support.ports import spare_port
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply, Site, page, redirect, scripted
from tests.support.waiting import until

pytestmark = pytest.mark.servers

DOMAIN = "127.0.0.1"
CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36"
)
CAPTCHA = '<html><body>Are you a robot?<div class="g-recaptcha"></div>'


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    env = {"CRAWL_REDIS_URL": redis.url, "CRAWL_USER_AGENTS": CHROME}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        yield cluster.with_node_and_projects()


@pytest.fixture(autouse=True)
def _reset_cluster(api, redis):
    redis.wipe()
    api.limit(DOMAIN)
    api.use_proxies()


def localhost_url(site):
    return site.url.replace(DOMAIN, "localhost")


def content(body, kind):
    return Reply(body, headers={"Content-Type": kind})


def from_browser(headers):
    return "Sec-Fetch-Mode" in headers


def engines(api, job):
    items = api.items(job["id"])
    assert job["complete"], job["message"] + api.log(job["id"])
    return {each["title"]: "".join(each["flags"][:1]) or "http" for each in items}


def test_only_the_javascript_site_gets_the_browser_and_a_second_job_goes_straight_there(
    api, redis, site
):
    site.chain(2)
    with closing(Site(https=True)) as app, Tinyproxy(1) as proxy, Tinyproxy(2) as dead:
        app.pages = {
            "/": scripted('fetch("/api").then(r => r.text()).then(title => show(title, "/more"))'),
            "/api": Reply("rendered"),
            "/more": scripted("show(navigator.userAgent + navigator.userAgentData.platform)"),
        }
        api.use_proxies(proxy.line, dead.line)
        dead.kill()
        spec = {"args": {"urls": f"{site.url}/0,{localhost_url(app)}/"}, "engine": "auto"}
        wanted = {"0": "http", "1": "http", "rendered": "browser", f"{CHROME}Windows": "browser"}

        assert engines(api, api.finish("reporter", **spec)) == wanted
        assert engines(api, api.finish("reporter", **spec)) == wanted

        assert list(map(from_browser, app.headers_of("/"))) == [False, True, True]
        assert not any(from_browser(headers) for _, headers, _ in site.hits)
        assert set(site.peers + app.peers) == {proxy.exit}
        assert len({(h["User-Agent"], h["Sec-Ch-Ua"]) for h in app.headers_of("/")}) == 1
        needs = api.get("/api/domains/localhost")["needs"]
        assert (needs["engine"], needs["reason"]) == (
            "browser",
            "the page is empty without JavaScript",
        )

        # Simulate an hour passing, after which the site no longer needs JavaScript.
        Connection(redis.url).redis.delete(f"{PREFIX}:trial:localhost")
        app.pages["/"] = page("plain again")
        job = api.finish("reporter", **spec)

    assert {(each["children"], *each["flags"]) for each in api.items(job["id"])} == {(0,)}
    assert api.get("/api/domains/localhost")["needs"] is None


@pytest.mark.long
def test_every_subrequest_of_a_page_obeys_robots_txt_and_the_limit(api, site):
    script = f"""
        document.body.insertAdjacentHTML("beforeend", `<img src="/picture">
            <iframe src="/secret/frame"></iframe>
            <iframe src="{localhost_url(site)}/advert"></iframe>`);
        window.open("/secret/popup");
        new Worker(URL.createObjectURL(new Blob([`fetch("{site.url}/secret/worker")`])));
        navigator.serviceWorker.register("/secret/service.js");
        navigator.sendBeacon("/secret/beacon");
        const paths = ["/secret/data", "/bounce", ...Array(12).keys()];
        Promise.allSettled(paths.map(path => fetch(path))).then(all => show(
            all.filter(each => each.value).length, "/moved", "/leaving", "/sneaking", "/notes"
        ));
    """
    site.fill(12)
    library = '<script src="/library.js"></script>'
    site.pages |= {
        "/robots.txt": Reply("User-agent: *\nDisallow: /secret"),
        "/": Reply(library + scripted(script).body),
        "/library.js": content("", "text/javascript"),
        "/bounce": redirect("/secret/bounced"),
        "/moved": redirect("/secret/moved"),
        "/sneaking": scripted('location = "/secret/sneaked"'),
        "/leaving": scripted('location = "/arrived"'),
        "/arrived": Reply(library + page("arrived").body),
        "/notes": content('{"as": "sent"}', "application/json"),
    }
    api.limit(DOMAIN, rate="5/s", concurrency=2, headers={"X-Ours": "yes"})

    job = api.finish("reporter", args={"urls": f"{site.url}/"}, engine="browser")

    assert engines(api, job).keys() == {"12", "arrived", '{"as": "sent"}'}
    pages = {"/", "/moved", "/leaving", "/sneaking", "/arrived", "/notes"}
    data = {"/robots.txt", "/library.js", "/bounce", *(f"/{number}" for number in range(12))}
    assert sorted(site.paths()) == sorted(pages | data)
    assert site.busiest_second() <= 6
    assert {headers["X-Ours"] for _, headers, _ in site.hits} == {"yes"}


@pytest.mark.long
def test_a_screenshot_has_the_pictures_and_its_item_links_to_it(api, site):
    site.pages["/"] = Reply('<title>home</title><img src="/picture">')

    job = api.finish("site", project="crawlplatform", args={"url": site.url}, screenshot=True)

    [item] = api.items(job["id"])
    assert api.send("GET", item["screenshot"]).data.startswith(b"\x89PNG")
    assert "/picture" in site.paths()


@pytest.mark.long
def test_the_browser_waits_for_the_expected_element_and_retries_refused_data(api, site):
    script = 'setTimeout(() => fetch("/api").then(r => r.text()).then(show), 1000)'
    site.pages["/"] = Reply(f"<p>{'Many words. ' * 100}</p>{scripted(script).body}")
    replies = iter([Reply("slow down", 429, {"Retry-After": 1}), Reply("late")])
    site.pages["/api"] = lambda: next(replies)

    job = api.finish("reporter", args={"urls": site.url, "expect": "h1"}, engine="auto")

    assert engines(api, job) == {"late": "browser"}


@pytest.mark.long
def test_a_page_is_complete_or_reported_whatever_its_subrequests_do(api, site):
    def rendered_from(url):
        return scripted(f'fetch("{url}").then(r => r.ok && r.text()).then(t => t && show(t))')

    open_to_all = {"Access-Control-Allow-Origin": "*"}
    hosted = iter([Reply(status=502, headers=open_to_all), Reply("hosted", headers=open_to_all)])
    dropping = """for (const n of [1, 2, 3, 4, 5, 6]) {
        const control = new AbortController();
        fetch("/dropped/" + n, control).catch(() => 0);
        setTimeout(() => control.abort(), 50);
    }
    fetch("/data").then(() => show("after aborts"))"""
    pages = {
        "/hosted": rendered_from(f"{localhost_url(site)}/hosted.json"),
        "/forbidden": rendered_from("/secret"),
        "/polling": scripted(
            'show("polling"); setInterval(() => fetch("/poll?" + Date.now()), 50)'
        ),
        "/dropping": scripted(dropping),
        "/tracked": scripted(
            f'fetch("http://{DOMAIN}:{spare_port()}/").catch(() => show("tracked"))'
        ),
        "/language": scripted("show(navigator.language)"),
    }
    site.pages = pages | {"/hosted.json": lambda: next(hosted)}
    site.pages["/robots.txt"] = Reply("User-agent: *\nDisallow: /secret")
    api.limit(DOMAIN, rate="5/s", concurrency=2)
    urls = ",".join(site.url + path for path in pages)
    settings = {"DEFAULT_REQUEST_HEADERS": {"Accept-Language": "de"}}

    job = api.finish("reporter", args={"urls": urls}, engine="browser", settings=settings)

    assert api.titles(job["id"]) == ["after aborts", "de", "hosted", "polling", "tracked"]
    assert f"Forbidden by robots.txt, for the page's request to {site.url}/secret" in job["message"]
    assert sum(path.startswith("/poll?") for path in site.paths()) == 2
    assert sum(path.startswith("/dropped") for path in site.paths()) < 6


@pytest.mark.long
def test_no_request_escapes_the_limit_while_its_page_closes(api, site):
    polling = scripted("""show("polling");
        setInterval(() => fetch("/poll" + location.pathname), 1);
        addEventListener("pagehide", () => navigator.sendBeacon("/bye"))""")
    site.pages = {f"/{n}": polling for n in range(8)}
    urls = ",".join(site.url + path for path in site.pages)

    job = api.finish("reporter", args={"urls": urls}, engine="browser")

    assert api.titles(job["id"]) == ["polling"] * 8
    polls = Counter(path for path in site.paths() if path.startswith("/poll"))
    assert max(polls.values()) == 2
    assert "/bye" not in site.paths()


@pytest.mark.long
def test_a_challenge_is_passed_in_the_browser_and_cookies_go_both_ways(api, site):
    challenge = (
        'app.innerText = "Checking your browser"; document.cookie = "ok=1"; location.reload()'
    )

    def guarded():
        passed = "ok=1" in site.current.headers.get("Cookie", "")
        return page("inside", "/notes.txt") if passed else scripted(challenge, status=403)

    site.pages = {
        "/login": Reply(headers={"Set-Cookie": "member=yes"}),
        "/form": lambda: page(site.current.body.decode() + site.current.headers["X-Own"], "/"),
        "/": guarded,
        "/notes.txt": lambda: content(site.current.headers["Cookie"], "text/plain"),
    }

    job = api.finish("posts_form", args={"urls": site.url}, engine="auto")

    assert engines(api, job) == {
        "q=1yes": "browser",
        "inside": "browser",
        "member=yes; ok=1": "http",
    }
    assert site.headers_of("/form")[0]["Cookie"] == "member=yes"


@pytest.mark.long
def test_a_captcha_is_reported_and_causes_a_back_off(api, site):
    site.pages["/"] = Reply(CAPTCHA)

    job = api.finish("site", project="crawlplatform", args={"url": site.url})

    assert (job["reason"], job["items"]) == ("blocked", 0)
    assert "blocked by a CAPTCHA" in job["message"]
    assert list(map(from_browser, site.headers_of("/"))) == [False, False]
    assert site.times()[-1] - site.times()[-2] >= 5
    assert api.get(f"/api/domains/{DOMAIN}")["traffic"]["blocks"] == 2


@pytest.mark.long
def test_a_killed_or_hung_chromium_or_driver_loses_no_page(cluster, api, site):
    faults = {1: ("chromium", signal.SIGKILL), 3: ("driver", signal.SIGKILL)}
    faults |= {4: ("renderer", signal.SIGKILL), 5: ("chromium", signal.SIGSTOP)}
    victims, lock = [], threading.Lock()

    def data(number):
        with lock:
            if fault := faults.pop(number, None):
                for victim in browser_parts(cluster.owner)[fault[0]]:
                    victims.append(victim)
                    victim.send_signal(fault[1])
        return Reply(str(number))

    for number in range(7):
        following = f'"/{number + 1}"' if number < 6 else ""
        script = f'fetch("/data/{number}").then(r => r.text()).then(t => show(t, {following}))'
        site.pages |= {f"/{number}": scripted(script), f"/data/{number}": lambda n=number: data(n)}

    job = api.finish(
        "reporter", args={"urls": f"{site.url}/0"}, engine="browser", settings={"RETRY_ENABLED": 0}
    )

    assert (sorted(engines(api, job)), len(job["attempts"])) == (list("0123456"), 1)
    assert len(victims) >= 4
    assert {each["children"] for each in api.items(job["id"])} == {1}
    until(lambda: len(owned_by(cluster.owner)) == 3, "the scheduler, the node and its fork server")
    assert not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in victims)


def test_without_a_browser_the_message_says_how_to_get_one(api, site):
    site.pages["/"] = scripted('show("never")')
    settings = {"PLAYWRIGHT_LAUNCH_OPTIONS": {"executable_path": "/no/such/chromium"}}

    job = api.finish("reporter", args={"urls": site.url}, engine="auto", settings=settings)

    assert job["state"] == "failed"
    assert "playwright install --with-deps chromium" in job["message"]


def test_a_projects_own_engine_is_used_in_escalation(api, site):
    def needs_header(reply):
        return lambda: reply if site.current.headers["X-Engine"] else Reply("no", 403)

    site.pages = {"/": needs_header(page("first", "/next")), "/next": needs_header(page("next"))}

    job = api.finish("custom_engine", args={"urls": site.url})

    assert engines(api, job) == {"first": "header", "next": "header"}
    assert site.paths() == ["/robots.txt", "/", "/", "/next"]


@pytest.mark.long
def test_a_scrapy_playwright_project_works_unchanged_and_obeys_the_rules(api, site):
    site.pages = {
        "/robots.txt": Reply("User-agent: *\nDisallow: /secret"),
        "/app": scripted('fetch("/secret").catch(() => show("app", "/hop"))'),
        "/hop": redirect("/clicked"),
        **{f"/{name}": page(name) for name in ("plain", "clicked", "last")},
    }
    with Tinyproxy(1) as proxy:
        api.use_proxies(proxy.line)
        job = api.finish("uses_playwright", args={"urls": site.url})

    items = api.items(job["id"])
    assert [each["title"] for each in items] == ["plain", "clicked", "last"], api.log(job["id"])
    assert (items[0]["children"], set(site.peers)) == (0, {proxy.exit})
    asked = [path for path in site.paths() if path != "/favicon.ico"]
    assert asked == ["/robots.txt", "/plain", "/app", "/hop", "/clicked", "/last"]
    assert api.get(f"/api/domains/{DOMAIN}")["traffic"]["requests"] == len(asked)
