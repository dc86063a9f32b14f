"""What an operator sees of a download's failure, and how an admin trusts a certificate."""

from contextlib import closing
from itertools import chain, repeat

import pytest

from crawlplatform.errors import ForbiddenError, InvalidError
from tests.support.certificates import authority, site_certificate
from tests.support.cluster import Api, Cluster
from tests.support.dashboard_client import logged_in
from tests.support.odd_replies import PAGE, TRUNCATED, raw
from tests.support.raw_site import RawSite, ok
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(
        tmp_path_factory.mktemp("cluster"), CRAWL_ALLOW_NETWORKS="127.0.0.0/24"
    ) as cluster:
        yield cluster.with_node_and_projects()


@pytest.fixture
def site():
    with closing(RawSite()) as site:
        yield site


def test_a_job_a_task_and_a_single_page_name_the_size_limit(api, site):
    site.replies["/"] = lambda _: chain([raw()], repeat(b"more" * 50_000))

    job = api.submit("site", project="crawlplatform", args={"url": f"{site.url}/"})
    task = api.call("POST", "/crawl", {"url": f"{site.url}/"})["id"]

    assert "larger than the limit of 64MB (DOWNLOAD_MAXSIZE" in api.wait(job)["message"]
    error = until(lambda: (found := api.get(f"/status/{task}"))["state"] == "failed" and found)
    assert "larger than the limit of 16MB (DOWNLOAD_MAXSIZE" in error["error"]


def test_a_project_gets_a_truncated_page_and_its_job_is_not_complete(api, site):
    site.replies = {"/": ok(b'<title>home</title><a href="/cut">'), "/cut": TRUNCATED["cut-gzip"]}

    job = api.finish("follow", args={"url": f"{site.url}/"})

    assert (api.titles(job["id"]), job["complete"]) == (["home", "whole"], False)
    assert "the body is truncated" in job["message"]


def test_the_fix_that_a_failed_job_names_works(cluster, api, tmp_path):
    identity = site_certificate("127.0.0.2")
    (file := tmp_path / "site.cer").write_bytes(identity.der)
    spec = {"project": "crawlplatform", "settings": {"CRAWL_ROBOTS_PATIENCE": 0}}
    with closing(RawSite("127.0.0.2", tls=identity.server_context())) as site:
        site.replies["/"], spec["args"] = ok(PAGE), {"url": f"{site.url}/"}

        refused = api.finish("site", **spec)
        done = cluster.crawlctl("domains", "set", "127.0.0.2", "--trust", file)
        trusted = api.finish("site", **spec)

    assert "is self-signed" in refused["message"]
    assert "`crawlctl domains set 127.0.0.2 --trust FILE`" in refused["message"]
    assert "trusting CN=127.0.0.2, until" in done.stdout
    assert api.titles(trusted["id"]) == ["whole"]


def test_only_an_admin_sets_trust_and_other_changes_keep_it(cluster, api, tmp_path):
    first, second = authority("First"), authority("Second")
    (tmp_path / "crawl.toml").write_text(f'[domains."a.test"]\ntrust = """\n{first.pem}"""\n')
    admin = logged_in(cluster.urls[0], cluster.token)

    def trusted():
        return api.get("/api/domains/a.test")["rule"]["trust"]

    assert "CN=First" in cluster.crawlctl("apply", cwd=tmp_path).stdout
    cluster.crawlctl("domains", "set", "a.test", "--rate", "2/s")
    assert (trusted(), "CN=First" in admin.read("/domains/a.test")) == (first.pem, True)
    admin.post("/domains/a.test", csrf=admin.csrf_token(), trust=second.pem.replace("\n", "\r\n"))
    assert trusted() == second.pem
    cluster.crawlctl("domains", "set", "a.test", "--no-trust")
    assert trusted() is None

    with pytest.raises(ForbiddenError):
        Api(cluster.urls, api.new_token("submit")).limit("a.test", trust=first.pem)
    with pytest.raises(InvalidError, match="cannot have it"):
        api.limit("*", trust=first.pem)
    with pytest.raises(InvalidError, match="has a private key") as refusal:
        api.limit("a.test", trust=first.key_pem)
    assert first.key_pem.splitlines()[1] not in str(refusal.value)
