"""POST /crawl and the address guard.

127.0.0.1 is in CRAWL_ALLOW_NETWORKS, so here it stands for the public internet.
"""

from contextlib import closing

import pytest

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError, TooFastError
from scheduler.local.eggs import built_in_egg
from tests.support.cluster import Cluster
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply, Site, page, redirect, scripted
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"CRAWL_ALLOW_NETWORKS": "127.0.0.1", "CRAWL_PAGE_IDLE": "4s", "CRAWL_SUBMIT_RATE": "5/s"}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        cluster.add_node("a", "--reserve", "page=1", slots=2)
        cluster.api.deploy("testbed")
        cluster.api.deploy("crawlplatform", built_in_egg())
        yield cluster


@pytest.fixture
def private():
    with closing(Site("127.0.0.2")) as site:
        site.pages["/"] = page("private", "/next")
        yield site


def post(api, url, **options):
    return api.call("POST", "/crawl", {"url": url, **options})["id"]


def wait_for_state(api, crawl_id, *states):
    return until(lambda: (found := api.get(f"/status/{crawl_id}"))["state"] in states and found)


def wait_for_page_jobs(api):
    """Wait for the `page` jobs to end, so that the next one starts with the newest rules.

    A running job would only get them with its next heartbeat.
    """
    for job in api.all("/api/jobs", spider="page"):
        api.wait(job["id"])


def crawl(api, url, **options):
    return wait_for_state(api, post(api, url, **options), "succeeded", "failed")


def test_a_warm_job_answers_beside_bulk_work_and_ends_when_idle(api, site):
    bulk = [api.submit("follow", args={"url": site.chain(1, gate_at=0)}) for _ in range(2)]
    api.running(bulk[0])
    site.pages |= {"/old": redirect("/new/"), "/new/": Reply('<title>New</title><img src="a.png">')}
    site.pages |= {
        "/file": Reply("%PDF", headers={"Content-Type": "application/pdf"}),
        "/down": Reply(status=500),
    }

    ids = [post(api, site.url + path) for path in ("/old", "/old", "/file", "/gone", "/down")]
    first, second, file, gone, down = (
        wait_for_state(api, each, "succeeded", "failed") for each in ids
    )

    wanted = {"url": f"{site.url}/new/", "status": 200, "engine": "http", "title": "New"}
    assert first["result"] == second["result"] == first["result"] | wanted
    assert (first["result"]["images"], site.paths().count("/old")) == ([f"{site.url}/new/a.png"], 2)
    assert (file["result"]["is_html"], gone["result"]["status"]) == (False, 404)
    assert (down["result"], down["error"]) == (None, f"HTTP 500 at {site.url}/down")
    assert [each["id"] for each in api.all("/crawls")][:5] == ids[::-1]
    assert api.job(bulk[1])["reason"] == "waiting_for_slot"
    site.opened.set()
    [job] = api.all("/api/jobs", spider="page")
    assert api.wait(job["id"])["message"] == "It served 5 URLs."
    assert crawl(api, f"{site.url}/old")["state"] == "succeeded"


def test_a_product_is_extracted_when_the_caller_asks(api, site):
    site.pages["/kettle"] = Reply("<title>Shop</title><h1>Kettle</h1><p class=price>£24.50")

    asked = crawl(api, f"{site.url}/kettle", extract="product")["result"]

    wanted = {"title": "Shop", "name": "Kettle", "price": "24.50", "currency": "GBP", "sku": None}
    assert asked == asked | wanted
    assert "price" not in crawl(api, f"{site.url}/kettle")["result"]
    with pytest.raises(InvalidError, match="'product', 'text' or 'markdown'"):
        post(api, site.url, extract="price")


@pytest.mark.parametrize("extract", ["text, markdown", ["markdown", "text"]])
def test_the_main_content_is_extracted_in_each_format_that_is_named(api, site, extract):
    site.pages["/"] = Reply("<nav>Menu</nav><main><h1>Kettle</h1><p>It <a href=/b>boils</a>.")

    found = crawl(api, f"{site.url}/", extract=extract)["result"]

    assert found["text"] == "Kettle\nIt boils."
    assert found["markdown"] == f"# Kettle\n\nIt [boils]({site.url}/b)."


def test_a_page_is_read_as_a_browser_reads_it(api, site):
    czech = "Městský úřad přijímá žádosti o občanské průkazy každou středu"
    undeclared = {"Content-Type": "text/html, text/html"}
    site.pages["/?b=2&a=1"] = redirect("/?a=1&b=2")
    site.pages["/?a=1&b=2"] = Reply("Moved", headers={"Refresh": "0;url=/new"})
    site.pages["/new"] = Reply(
        f"<title>{czech}</title><meta http-equiv=refresh content=30>".encode("cp1250"),
        headers=undeclared,
    )

    result = crawl(api, f"{site.url}/?b=2&a=1")["result"]

    found = (result["url"], result["title"], result["content_type"], site.paths().count("/new"))
    assert found == (f"{site.url}/new", czech, "text/html", 1)


def test_cancel_depends_on_the_state_and_a_paused_domain_holds_up_no_other(api, site):
    site.fill(1)
    api.call("POST", "/api/domains/localhost/pause")
    wait_for_page_jobs(api)
    stuck = site.url.replace("127.0.0.1", "localhost")
    running = [post(api, f"{stuck}/0") for _ in range(4)]
    wait_for_state(api, running[-1], "running")
    queued = post(api, f"{stuck}/0")
    finished = crawl(api, f"{site.url}/0")["id"]

    for each in (queued, *running):
        assert api.call("DELETE", f"/cancel/{each}")["state"] == "cancelled"

    assert api.get(f"/status/{running[0]}")["state"] == "cancelled"
    for method, path in [("GET", f"/status/{queued}"), ("DELETE", "/cancel/unknown")]:
        with pytest.raises(NotFoundError):
            api.call(method, path)
    with pytest.raises(ConflictError):
        api.call("DELETE", f"/cancel/{finished}")
    crawl(api, f"{site.url}/0")
    api.call("POST", "/api/domains/localhost/resume")
    crawl(api, f"{stuck}/0")
    assert site.paths().count("/0") == 3


@pytest.mark.parametrize("proxied", [False, True])
def test_a_callers_url_reaches_no_private_address_by_any_route(api, site, private, proxied):
    by_number = private.url.replace("127.0.0.2", str(0x7F000002))
    script = f"""new WebSocket("{private.url.replace("http", "ws")}");
        fetch("{private.url}").catch(() => show("kept out"))"""
    site.pages = {"/hop": redirect(private.url), "/": scripted(script)}
    site.pages["/script"] = scripted(f'location = "{private.url}"')

    with Tinyproxy(1) as proxy:
        api.use_proxies(*[proxy.line] * proxied)
        wait_for_page_jobs(api)
        refused = [crawl(api, url) for url in (by_number, f"{site.url}/hop", f"{site.url}/script")]
        rendered = crawl(api, site.url, engine="browser")["result"]
        api.use_proxies()

    assert ["has a private address" in each["error"] for each in refused] == [True] * 3
    assert (rendered["title"], rendered["engine"], private.hits) == ("kept out", "browser", [])
    assert (proxy.exit in site.peers) == proxied


def test_a_public_site_cannot_lead_any_job_to_a_private_address(api, site, private, tmp_path):
    (secret := tmp_path / "secret.html").write_text("<title>secret</title>")
    site.pages = {"/": page("public", f"{private.url}/linked", "/hop", secret.as_uri())}
    site.pages["/hop"] = redirect(f"{private.url}/redirected")

    steered = api.finish("follow", args={"url": site.url})
    assert (api.titles(steered["id"]), steered["complete"], private.hits) == (["public"], False, [])
    assert "3 requests failed for good" in steered["message"]

    private.pages["/next"] = page("next")
    site.pages = {"/": page("public")}
    own = api.finish("reporter", args={"urls": f"{site.url}/,{private.url}/"})
    assert (api.titles(own["id"]), own["complete"]) == (["next", "private", "public"], True)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("file:///tmp/x", "give an http or https address"),
        ("example.com", "give an http or https address"),
        ("http://127.0.0.1:99999/", "give an http or https address"),
        ("http://me:pw@127.0.0.1/", "it holds a login"),
        ("http://[::1]/", "has a private address"),
        ("http://127.0.0.1/" + "x" * 3000, "at most 2048"),
    ],
)
def test_a_url_that_can_never_be_fetched_is_refused_at_once(api, url, words):
    with pytest.raises(InvalidError, match=words):
        post(api, url)


def test_each_token_has_its_own_rate(api):
    submitter = api.with_token(api.new_token("submit"))

    def refused():
        try:
            submitter.call("POST", "/crawl", {"url": ""})
        except InvalidError:
            return False
        except TooFastError as error:
            return "may submit 5/s" in str(error)

    assert any(refused() for _ in range(2000))
    with pytest.raises(InvalidError):
        post(api, "")
