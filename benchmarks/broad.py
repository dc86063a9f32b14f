"""A broad crawl on PostgreSQL: ten pages from each of many domains, at the default limit.

    python -m benchmarks.broad [DOMAINS]

dnsmasq resolves each domain's name, and each page takes 100 ms. The domains share a wildcard
certificate, whose chain the crawl checks on every connection against the public authorities and one
more. All of this runs in a network of its own, so it needs Linux.
"""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import certifi

from benchmarks.generated_sites import GeneratedSites
from benchmarks.measuring import MB, cpu_seconds, met_or_missed, platform, wait_for_success
from tests.chaos.network import enter_own_namespaces, ip
from tests.support.certificates import authority, site_certificate
from tests.support.servers import Server, program

PAGES = 10
ZONE = "broad.test"  # not on the public suffix list, so each name in it is a domain of its own
SPEC = {"project": "crawlplatform", "tasks": "domains", "workers": 2, "batch_size": 400}


class NameServer(Server):
    """Gives every name the address 127.0.0.1, and becomes this namespace's resolver."""

    account = {}

    def initialise(self):
        (settings := self.folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        subprocess.run(["mount", "--bind", settings, "/etc/resolv.conf"], check=True)

    def command(self):
        options = "no-daemon conf-file= no-resolv no-hosts address=/#/127.0.0.1 interface=lo"
        return [program("dnsmasq"), *(f"--{each}" for each in options.split())]

    def ping(self):
        socket.create_connection(("127.0.0.1", 53)).close()


def issue_certificate(folder):
    """Return the file with the sites' key and chain, and the one that the crawl trusts."""
    root = authority("Root")
    issuer = authority("Issuer", root)
    own = site_certificate(f"*.{ZONE}", issuer)
    (folder / "sites.pem").write_text(own.key_pem + own.pem + issuer.pem)
    (folder / "authorities.pem").write_text(certifi.contents() + root.pem)
    return folder / "sites.pem", folder / "authorities.pem"


def main(domains=25_000):
    enter_own_namespaces()
    ip("link set lo up")
    hosts = [f"site-{number}.{ZONE}" for number in range(domains)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        certificate, trusted = issue_certificate(folder)
        stack.enter_context(NameServer())
        web = stack.enter_context(GeneratedSites(PAGES, 0.1, certificate))
        settings = {"CRAWL_ALLOW_NETWORKS": "127.0.0.0/8", "SSL_CERT_FILE": trusted}
        cluster = stack.enter_context(platform(postgresql=True, **settings))
        api = cluster.api
        api.call("DELETE", "/api/domains/*")
        urls = "".join(f"https://{host}:{web.port}/\n" for host in hosts)
        before, began = cpu_seconds(*cluster.servers), time.monotonic()
        api.send("PUT", "/api/lists/domains", body=urls.encode(), content_type="text/plain")
        job = wait_for_success(api, api.submit("site", **SPEC))
        hours = (time.monotonic() - began) / 3600
        spent = cpu_seconds(*cluster.servers) - before
    assert (job["items"], job["complete"]) == (domains * PAGES, True), job["message"]
    spent += sum(each["cpu_seconds"] for each in job["attempts"])
    peak = max(each["peak_memory"] for each in job["attempts"])
    urls_per_hour, domains_per_hour = job["items"] / hours, domains / hours
    print(f"""
A broad crawl of {domains:,} domains, in {hours * 3600:.0f} s on {spent / hours / 3600:.2f} cores
  {urls_per_hour:,.0f} URLs an hour; 1,000,000 is {met_or_missed(urls_per_hour >= 1_000_000)}
  {domains_per_hour:,.0f} domains an hour; 100,000 is {met_or_missed(domains_per_hour >= 100_000)}
  {len(job["attempts"])} attempts, of at most {peak / MB:.0f} MiB""")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
