"""A real Kubernetes API server on loopback. It validates and stores objects, but runs no pod."""

import json
import os
import secrets
import ssl

import urllib3

from tests.support.deployed import conda_program, self_sign
from tests.support.ports import spare_port
from tests.support.servers import Server


class Etcd(Server):
    account = {}
    env = {"PATH": os.defpath}

    def __init__(self):
        self.program = conda_program("etcd")

    def initialise(self):
        self.url, self.peer_url = (f"http://127.0.0.1:{port}" for port in (self.port, spare_port()))

    def command(self):
        return [
            self.program,
            "--data-dir=data",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self.peer_url}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            f"--initial-cluster=default={self.peer_url}",
            "--unsafe-no-fsync",  # a busy disk would make requests time out
        ]

    def ping(self):
        _expect_ok(lambda: urllib3.request("GET", f"{self.url}/health", retries=False, timeout=30))


class ApiServer(Server):
    account = {}
    env = {"PATH": os.defpath}

    def __init__(self, etcd):
        self.program, self.etcd = conda_program("kube-apiserver"), etcd

    def initialise(self):
        self.url, self.kubeconfig = f"https://127.0.0.1:{self.port}", self.folder / "kubeconfig"
        token, certificate = secrets.token_hex(16), self.folder / "certificate.pem"
        self_sign(certificate, self.folder / "key.pem")
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": self.url, "certificate-authority": str(certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps(config))
        self.http = urllib3.PoolManager(
            headers={"Authorization": f"Bearer {token}"},
            ssl_context=ssl.create_default_context(cafile=certificate),
            retries=False,
            timeout=90,
        )

    def command(self):
        return [
            self.program,
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # which would refuse a loopback address
            f"--secure-port={self.port}",
            "--tls-cert-file=certificate.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=certificate.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-cluster-ip-range=10.96.0.0/24",
            # No controller runs, so a namespace never gets the account that this plugin looks for.
            "--disable-admission-plugins=ServiceAccount",
        ]

    def ping(self):
        _expect_ok(lambda: self.http.request("GET", f"{self.url}/readyz"))

    def get(self, path):
        return self.http.request("GET", self.url + path).json()

    def create(self, path, body, *, dry_run=False):
        """Send an object with strict validation, which refuses unknown fields. Return the reply."""
        query = "?fieldValidation=Strict" + ("&dryRun=All" if dry_run else "")
        return self.http.request("POST", self.url + path + query, json=body)


def _expect_ok(request):
    try:
        status = request().status
    except urllib3.exceptions.HTTPError as error:
        raise ConnectionError from error
    if status != 200:
        raise ConnectionError
