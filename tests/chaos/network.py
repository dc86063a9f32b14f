"""A network of hosts on one Linux machine, each in a network namespace of its own.

The process that builds it is the router, and must itself be in a new namespace. It also has all the
addresses of 10.99.0.0/24, for the databases and the sites.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import until

EVERYONE = "10.99.0.0/16"
IN_NAMESPACES = "TEST_IN_OWN_NAMESPACES"


@dataclass(frozen=True)
class Host:
    address: str
    prefix: list
    """The start of a command that runs a program on the host. The program keeps the pid."""


class Network:
    def __enter__(self):
        assert os.environ.get(IN_NAMESPACES), "call enter_own_namespaces() first"
        self._holders = []
        ip("link set lo up")
        ip("address add 10.99.0.1/24 dev lo")
        ip("rule add priority 100 lookup local")  # so that a cut can come before it
        ip("rule delete priority 0")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        return self

    def __exit__(self, *_):
        for holder in self._holders:
            holder.communicate()

    def add_host(self):
        holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        self._holders.append(holder)
        namespace, number = Path(f"/proc/{holder.pid}/ns/net"), len(self._holders)
        until(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink())
        host = Host(f"10.99.{number}.2", ["nsenter", f"--net={namespace}"])
        ip(f"link add name host{number} type veth peer name eth0 netns {holder.pid}")
        ip(f"address add 10.99.{number}.1/24 dev host{number}")
        ip(f"link set host{number} up")
        ip(f"address add {host.address}/24 dev eth0", host)
        ip("link set eth0 up", host)
        ip("link set lo up", host)
        ip(f"route add default via 10.99.{number}.1", host)
        return host

    def cut(self, pairs):
        """Silently drop the packets from each pair's first address to its second."""
        for source, target in pairs:
            ip(f"rule add priority 50 from {source} to {target} blackhole")

    def heal(self, pairs):
        for source, target in pairs:
            ip(f"rule delete priority 50 from {source} to {target} blackhole")


def ip(arguments, host=None):
    command = [*(host.prefix if host else []), "ip", *arguments.split()]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def enter_own_namespaces():
    """Start this program again with a network and mounts of its own, which end with it."""
    if not os.environ.get(IN_NAMESPACES):
        os.environ[IN_NAMESPACES] = "1"
        as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", *as_user, "--net", "--mount", *sys.orig_argv])
