"""deploy/tunnel: the service's own command, against a real sshd on loopback."""

import getpass
import os
import re
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from tests.support.cluster import Cluster
from tests.support.deployed import DEPLOY, Nginx, conda_program, replaced
from tests.support.ports import spare_port
from tests.support.servers import Server
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

UNIT = (DEPLOY / "systemd" / "crawl-tunnel.service").read_text()
DASHBOARD = DEPLOY / "tunnel" / "dashboard"


class Gateway(Server):
    """An sshd, with the files of the tunnel's other end in its folder."""

    def __init__(self, user, addresses, files=DEPLOY / "tunnel"):
        self.files = files
        self.program, self.user, self.addresses = conda_program("sshd"), user, addresses
        self.account = self.account and {"user": user}

    def initialise(self):
        for key in ("host_key", "tunnel_key"):
            self._run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        host_key = (self.folder / "host_key.pub").read_text()
        (self.folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {host_key}")
        own = (
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {self.folder}/tunnel_key.pub\nStrictModes no\n"
        )
        (self.folder / "sshd_config").write_text(own + self._read("sshd_config"))
        gateway = {"gateway.example.com": "127.0.0.1", "Port 22": f"Port {self.port}"}
        (self.folder / "ssh_config").write_text(replaced(self._read("ssh_config"), gateway))

    def _read(self, name):
        text = re.sub(r"(?<=User )crawl-\w+", self.user, (self.files / name).read_text())
        return re.sub(r"[\d.]+:\d+", lambda old: f"127.0.0.1:{self.addresses[old[0]]}", text)

    def command(self):
        return [self.program, "-D", "-e", "-f", self.folder / "sshd_config"]

    def ping(self):
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.recv(100)

    def ssh(self, *words):
        env = {"PATH": os.environ["PATH"]}
        return subprocess.Popen(words, cwd=self.folder, env=env, stderr=subprocess.PIPE, text=True)

    def tunnel(self):
        return self.ssh(*re.search("^ExecStart=(.*)", UNIT, re.MULTILINE)[1].split())


@pytest.fixture(scope="module")
def user():
    """An sshd run by root needs system-wide setup, so root creates a temporary account."""
    conda_program("sshd")
    if os.geteuid() != 0:
        yield getpass.getuser()
        return
    name = f"crawl-test-{os.getpid()}"
    subprocess.run(["useradd", "--system", "--shell", "/usr/sbin/nologin", name], check=True)
    yield name
    subprocess.run(["userdel", name], check=True)


@pytest.fixture
def ports():
    text = (DEPLOY / "tunnel" / "ssh_config").read_text()
    return {address: spare_port() for address in re.findall(r"[\d.]+:\d+", text)}


def test_a_node_works_through_the_tunnel(tmp_path, user, ports, site):
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(tmp_path))
        gateway = stack.enter_context(Gateway(user, ports | {"10.0.0.1:6800": cluster.ports[0]}))
        tunnel = stack.enter_context(gateway.tunnel())
        stack.callback(tunnel.kill)
        public = f"http://127.0.0.1:{ports['10.0.0.1:16801']}"
        options = ["--port", str(ports["127.0.0.1:6801"]), "--public-url", public]
        cluster.add_node("far", *options, CRAWL_URL=f"http://127.0.0.1:{ports['127.0.0.1:16800']}")
        cluster.api.deploy("bookshop")

        job = cluster.api.finish("books", project="bookshop", args={"url": site.chain(3)})

        assert (job["state"], job["items"]) == ("succeeded", 3)
        assert cluster.api.node("far")["url"] == public
        gateway.kill()
        assert tunnel.wait(60) != 0  # so that its service starts it again


def test_a_tunnel_whose_port_is_taken_ends_rather_than_idles(user, ports):
    taken = socket.create_server(("127.0.0.1", ports["10.0.0.1:16801"]))
    with taken, Gateway(user, ports) as gateway:
        assert "remote port forwarding failed" in gateway.tunnel().communicate(timeout=60)[1]


def test_the_tunnels_key_opens_no_shell(user, ports):
    with Gateway(user, ports) as gateway:
        shell = gateway.ssh("ssh", "-n", "-F", "ssh_config", "gateway", "true")

        assert "open failed" in shell.communicate(timeout=60)[1]


def test_the_dashboard_is_published_over_tls_and_still_needs_a_login(tmp_path, user):
    with ExitStack() as stack:
        cluster, published = stack.enter_context(Cluster(tmp_path)), spare_port()
        addresses = {"127.0.0.1:16800": published, "127.0.0.1:6800": cluster.ports[0]}
        gateway = stack.enter_context(Gateway(user, addresses, DASHBOARD))
        nginx = stack.enter_context(Nginx([published]))

        def send(method, path, body=None, **headers):
            return nginx.http.request(method, nginx.url + path, body=body, headers=headers)

        assert send("GET", "/login").status == 502
        tunnel = stack.enter_context(gateway.tunnel())
        stack.callback(tunnel.kill)
        until(lambda: send("GET", "/login").status == 200, "the tunnel")

        form = send("GET", "/login")
        csrf = re.search(r'name="csrf" value="(\w+)"', form.data.decode())[1]
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Origin": nginx.url}
        fields = urlencode({"token": cluster.token, "csrf": csrf})
        login = send("POST", "/login", fields, Cookie=cookie_of(form), **headers)

        assert (login.status, "Secure" in login.headers["Set-Cookie"]) == (303, True)
        assert send("GET", "/nodes", Cookie=cookie_of(login), Accept="text/html").status == 200
        # To the scheduler these calls come from loopback, which must earn them no trust.
        assert send("GET", "/nodes", Accept="text/html").headers["Location"].startswith("/login")
        assert send("GET", "/api/nodes").status == 401


def cookie_of(reply):
    return reply.headers["Set-Cookie"].partition(";")[0]


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        (
            "-N -R 127.0.0.1:{other}:127.0.0.1:{other} gateway",
            "forwarding failed for listen port {other}",
        ),
        ("-W 127.0.0.1:{sshd} gateway", "administratively prohibited"),
        ("gateway true", "open failed"),
    ],
    ids=["another port", "a connection from the gateway", "a shell"],
)
def test_the_dashboards_key_is_good_for_nothing_else(user, options, refusal):
    addresses = {"127.0.0.1:16800": spare_port(), "127.0.0.1:6800": spare_port()}
    with Gateway(user, addresses, DASHBOARD) as gateway:
        ports = {"other": spare_port(), "sshd": gateway.port}
        ssh = gateway.ssh("ssh", "-n", "-F", "ssh_config", *options.format(**ports).split())

        assert refusal.format(**ports) in ssh.communicate(timeout=60)[1]
