"""Real SOCKS5 and HTTPS proxies, proxies that are dead in every way, and a counter of bytes."""

import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

from crawlplatform.proxies.lists import parse_proxies
from crawlplatform.rules import proxy_faults
from tests.support.certificates import authority, site_certificate
from tests.support.ports import spare_port
from tests.support.servers import Server, Tinyproxy, program

SCHEMES = ("http", "https", "socks5")
AUTHORITY = authority("proxies")
UNRESOLVABLE = "-gone.invalid"  # the resolver rejects the name without asking a server


class Listener(Server):
    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()


class Microsocks(Listener):
    def __init__(self, number):
        self.exit = f"127.0.1.{number}"

    def initialise(self):
        # A copy, because the user that runs it may have no access to the virtual environment.
        self.program = shutil.copy(program("microsocks"), self.folder)

    def command(self):
        addresses = ["-i", "127.0.0.1", "-p", str(self.port), "-b", self.exit]
        return [self.program, *addresses, "-u", "customer", "-P", Tinyproxy.password]


class Socat(Listener):
    """Passes connections on to a proxy, ending TLS if asked to, and keeps a copy of the bytes."""

    def __init__(self, proxy, *, tls):
        self.proxy, self.exit, self.tls = proxy, proxy.exit, tls

    def initialise(self):
        identity = site_certificate("127.0.0.1", AUTHORITY)
        (self.folder / "pem").write_text(identity.key_pem + identity.pem)

    def command(self):
        listen = "OPENSSL-LISTEN:{},cert=pem,verify=0" if self.tls else "TCP-LISTEN:{}"
        listen = listen.format(self.port) + ",bind=127.0.0.1,reuseaddr,fork,backlog=128"
        target = f"TCP:127.0.0.1:{self.proxy.port}"
        return [program("socat"), "-r", "sent", "-R", "received", listen, target]

    def bytes_seen(self):
        return sum((self.folder / name).stat().st_size for name in ("sent", "received"))


@contextmanager
def real_proxy(scheme, number=1):
    """Yield a Socat in front of tinyproxy or microsocks. Its ``url`` has the login."""
    kind = Microsocks if scheme.startswith("socks5") else Tinyproxy
    with kind(number) as proxy, Socat(proxy, tls=scheme == "https") as front:
        front.url = f"{scheme}://customer:{Tinyproxy.password}@127.0.0.1:{front.port}"
        yield front


def trust_file(folder):
    """Return a value for SSL_CERT_FILE with which the HTTPS proxies are trusted."""
    (path := folder / "proxy-authority.pem").write_text(AUTHORITY.pem)
    return str(path)


def curl(url, proxy_url, folder):
    """Return the body that curl gets through the proxy, or None if it fails."""
    options = ["-q", "--silent", "--fail", "--insecure", "--noproxy", "", "--config", "-"]
    done = subprocess.run(
        ["curl", *options, "--proxy-cacert", trust_file(folder), url],
        input=f'proxy = "{proxy_url}"',
        capture_output=True,
        text=True,
    )
    return None if done.returncode else done.stdout


class DeadProxy(ThreadingTCPServer):
    """Takes connections and never answers. It keeps the first bytes of each in ``requests``."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, *, hangs_up=False):
        super().__init__(("127.0.0.1", 0), _Unanswered)
        self.hangs_up, self.requests, self.closed = hangs_up, [], 0
        self.address = f"127.0.0.1:{self.server_address[1]}"
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Unanswered(BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.server.requests.append(self.request.recv(4096))
            while not self.server.hangs_up and self.request.recv(4096):
                pass
        self.server.closed += 1


@contextmanager
def dead_proxies(scheme="http"):
    """Yield the URLs of five dead proxies, each with its fault."""
    with ExitStack() as stack:
        locked = stack.enter_context(real_proxy(scheme, 9))
        silent, rude = (stack.enter_context(DeadProxy(hangs_up=each)) for each in (False, True))
        yield {
            f"{scheme}://127.0.0.1:{spare_port()}": proxy_faults.REFUSED,
            f"{scheme}://{UNRESOLVABLE}:8080": proxy_faults.UNKNOWN_HOST,
            locked.url.replace("@", "wrong@"): proxy_faults.BAD_LOGIN,
            f"{scheme}://{rude.address}": proxy_faults.HANGS_UP,
            f"{scheme}://{silent.address}": proxy_faults.NO_ANSWER,
        }


def parse(line):
    [proxy] = parse_proxies(line)
    return proxy
