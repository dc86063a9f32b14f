"""Runs nginx and Prometheus with the files in deploy/, replacing only addresses and paths."""

import grp
import ipaddress
import os
import shutil
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deploy.install import PROGRAMS
from tests.support.cluster import ROOT
from tests.support.ports import spare_port
from tests.support.servers import Server, program

DEPLOY = ROOT / "deploy"


def conda_program(name):
    """Return the path of a program from conda-forge. Outside CI, skip the test if it is missing."""
    if not (PROGRAMS[name].find() or os.environ.get("CI")):
        pytest.skip(f"{name} is not installed; `make test-long` takes it from conda-forge")
    return program(name)


def replaced(text, replacements):
    for old, new in replacements.items():
        assert old in text, f"the file no longer has {old!r}"
        text = text.replace(old, str(new))
    return text


class Nginx(Server):
    """A proxy at ``url`` for the schedulers on the given ports. ``certificate`` is self-signed."""

    account = {}

    def __init__(self, scheduler_ports):
        self.program = conda_program("nginx")
        self.scheduler_ports = scheduler_ports

    def initialise(self):
        self.url, self.plain_port = f"https://127.0.0.1:{self.port}", spare_port()
        self.certificate = self.folder / "fullchain.pem"
        self.access_log = self.folder / "crawlplatform.log"
        self.error_log = self.folder / "error.log"
        self_sign(self.certificate, self.folder / "privkey.pem")
        trust = ssl.create_default_context(cafile=self.certificate)
        self.http = urllib3.PoolManager(ssl_context=trust, retries=False, timeout=60)
        site = replaced(
            (DEPLOY / "nginx" / "crawlplatform.conf").read_text(),
            {
                "10.0.0.1:6800": f"127.0.0.1:{self.scheduler_ports[0]}",
                "10.0.0.2:6800": f"127.0.0.1:{self.scheduler_ports[-1]}",
                "listen 80": f"listen 127.0.0.1:{self.plain_port}",
                "listen 443": f"listen 127.0.0.1:{self.port}",
                "/etc/ssl/crawlplatform": self.folder,
                "/var/log/nginx": self.folder,
            },
        )
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {self.folder}/{kind};\n" for kind in kinds)
        # As root, nginx switches to a default group that Debian does not have, so name another.
        user = f"user root {grp.getgrgid(0).gr_name};" if os.geteuid() == 0 else ""
        (self.folder / "nginx.conf").write_text(
            f"{user} daemon off; master_process off; pid {self.folder}/pid;\n"
            f"error_log {self.error_log}; events {{}}\n"
            f"http {{\naccess_log off;\n{scratch}{site}}}\n"
        )

    def command(self):
        return [self.program, "-p", self.folder, "-e", "stderr", "-c", self.folder / "nginx.conf"]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()


class Prometheus(Server):
    """Scrapes the schedulers on the given ports every second."""

    account = {}

    def __init__(self, scheduler_ports, token):
        self.scheduler_ports, self.token = scheduler_ports, token

    def initialise(self):
        self.url, self.config = f"http://127.0.0.1:{self.port}", self.folder / "prometheus.yml"
        shutil.copy(DEPLOY / "prometheus" / "alerts.yml", self.folder)
        (self.folder / "token").write_text(self.token)
        targets = ", ".join(f'"127.0.0.1:{port}"' for port in self.scheduler_ports)
        changes = {
            '"scheduler-1:6800", "scheduler-2:6800"': targets,
            "/run/secrets/read_token": self.folder / "token",
            "interval: 15s": "interval: 1s",
        }
        self.config.write_text(
            replaced((DEPLOY / "prometheus" / "prometheus.yml").read_text(), changes)
        )

    def command(self):
        address = f"--web.listen-address=127.0.0.1:{self.port}"
        return [
            program("prometheus"),
            f"--config.file={self.config}",
            address,
            "--storage.tsdb.path=data",
        ]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        if urllib3.request("GET", f"{self.url}/-/ready", retries=False).status != 200:
            raise ConnectionError

    def get(self, path, **query):
        reply = urllib3.request("GET", f"{self.url}/api/v1/{path}", fields=query).json()
        assert reply["status"] == "success", (query, reply)
        return reply["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]


def self_sign(certificate_path, key_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(addresses, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
