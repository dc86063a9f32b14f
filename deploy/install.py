"""Installs the programs that pip cannot, with the system's package manager.

    python deploy/install.py redis chromium
    python deploy/install.py --find redis      # prints its path

A program that the system lacks, or would start as a service, goes into the virtual environment. It
is unpacked from Debian's package, or comes from conda-forge if micromamba, mamba or conda is there.
At a terminal the script asks first. It skips what it cannot install, and says what will not work.
"""

import glob
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

# Each program gets its own subfolder, so that their dependencies cannot conflict.
PROGRAMS_FOLDER = f"{sys.prefix}/programs"
# Where packages put programs that are not on an ordinary user's PATH.
OFF_PATH = (
    f"{PROGRAMS_FOLDER}/*/bin",
    f"{PROGRAMS_FOLDER}/*/usr/bin",
    f"{PROGRAMS_FOLDER}/*/usr/sbin",
    "/usr/sbin",
    "/usr/libexec",
    "/usr/lib/postgresql/*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Chromium.app/Contents/MacOS",
    "/Applications/Google Chrome.app/Contents/MacOS",
)
INSTALL = {
    "brew": "brew install",
    "apt-get": "env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends",
    "dnf": "dnf install -y -q",
    "pacman": "pacman -S --needed --noconfirm",
}
CONDAS = ("micromamba", "mamba", "conda")
SKIPPED = "are skipped, or fail where CI is set; it needs micromamba, mamba or conda"


@dataclass(frozen=True)
class Program:
    commands: tuple[str, ...]
    packages: dict[str, str]  # by package manager; "*" is the default
    without_it: str  # what does not work if the program is missing
    paths: tuple[str, ...] = ()  # glob patterns to look for if the package has no command
    may_be_shim: bool = False  # pyenv has a command for each version, which fails unless selected

    def find(self) -> str | None:
        if self.paths:
            return next(iter(_matches(self.paths)), None)
        path = [*os.get_exec_path(), *_matches(OFF_PATH)]
        found = (shutil.which(name, path=folder) for name in self.commands for folder in path)
        return next(filter(self._works, filter(None, found)), None)

    def _works(self, command: str) -> bool:
        if not self.may_be_shim:
            return True
        return subprocess.run([command, "--version"], capture_output=True).returncode == 0


PROGRAMS = {
    "redis": Program(
        ("redis-server", "valkey-server"),
        {"apt-get": "redis-server", "*": "redis"},
        "each job has a domain's whole limit to itself, no job can resume or have several workers, "
        "and the tests that need Redis fail",
    ),
    "chromium": Program(
        ("chromium", "chromium-browser", "google-chrome", "Chromium", "Google Chrome"),
        {"brew": "--cask google-chrome", "*": "chromium"},
        "pages that need JavaScript cannot be fetched, and the tests that need a browser fail",
    ),
    "tinyproxy": Program(
        ("tinyproxy",),
        {"apt-get": "tinyproxy-bin", "*": "tinyproxy"},  # without the system's service
        "the tests of proxies fail",
    ),
    "microsocks": Program(
        ("microsocks",),
        dict.fromkeys(("brew", "pacman", "dpkg-deb"), "microsocks"),
        "the tests of SOCKS5 proxies fail",
    ),
    "socat": Program(("socat",), {"*": "socat"}, "the tests of HTTPS proxies and of bytes fail"),
    "postgresql": Program(
        ("initdb",),
        {"brew": "postgresql@17", "dnf": "postgresql-server", "*": "postgresql"},
        "the tests on PostgreSQL and `make chaos` fail",
    ),
    "pgbouncer": Program(
        ("pgbouncer",),
        # apt installs only its libraries, because the package itself would start a service.
        {"apt-get": "libc-ares2 libevent-2.1-7", "dpkg-deb": "pgbouncer", "*": "pgbouncer"},
        "the tests behind PgBouncer fail",
    ),
    "mariadb": Program(
        ("mariadb-install-db",),
        {
            "apt-get": "mariadb-server-core mariadb-client-core",
            "dnf": "mariadb-server",
            "*": "mariadb",
        },
        "the tests on MariaDB fail",
    ),
    "minio": Program(
        ("minio",),
        {"brew": "minio", "conda-forge": "minio-server"},
        f"the tests on S3 {SKIPPED}",
    ),
    "nginx": Program(
        ("nginx",), {"brew": "nginx", "conda-forge": "nginx"}, f"the tests behind nginx {SKIPPED}"
    ),
    "prometheus": Program(
        ("prometheus",),
        dict.fromkeys(("brew", "dnf", "pacman", "dpkg-deb"), "prometheus"),
        "the tests of Grafana's queries fail",
    ),
    "promtool": Program(
        ("promtool",),
        {"dpkg-deb": "promtool"},  # elsewhere, and until Debian 13, it comes with Prometheus
        "the tests of the alert rules fail",
    ),
    "compose": Program(
        ("docker-compose",),
        {"brew": "docker-compose", "conda-forge": "docker-compose"},
        f"the tests of the Compose file {SKIPPED}",
    ),
    "helm": Program(
        ("helm",),
        {"brew": "helm", "conda-forge": "kubernetes-helm"},
        f"the tests of the Helm chart {SKIPPED}",
    ),
    "kube-apiserver": Program(
        ("kube-apiserver",),
        {"conda-forge": "kubernetes-server"},
        f"the tests that install the Helm chart {SKIPPED}",
    ),
    "etcd": Program(
        ("etcd",), {"conda-forge": "etcd"}, f"the tests that install the Helm chart {SKIPPED}"
    ),
    "powershell": Program(
        ("pwsh",), {"conda-forge": "powershell"}, f"the tests of the Windows scripts {SKIPPED}"
    ),
    "sshd": Program(("sshd",), {"conda-forge": "openssh"}, f"the tests of the tunnel {SKIPPED}"),
    "python-docs": Program(
        (),
        {"apt-get": "python3.11-doc"},
        "nothing can be tried on a real documentation site",
        paths=("/usr/share/doc/python3.11/html",),
    ),
    "libfaketime": Program(
        (),
        dict.fromkeys(("apt-get", "dnf", "pacman"), "libfaketime"),
        "the tests that step a clock are skipped, or fail where CI is set; they need Linux",
        paths=("/usr/lib*/faketime/libfaketimeMT.so.1", "/usr/lib/*/faketime/libfaketimeMT.so.1"),
    ),
    "iproute2": Program(
        ("ip",),
        {"apt-get": "iproute2", "dnf": "iproute", "pacman": "iproute2"},
        "the chaos test cannot partition the network; that needs Linux",
    ),
    "dnsmasq": Program(
        ("dnsmasq",),
        {"apt-get": "dnsmasq-base", "*": "dnsmasq"},  # without the system's service
        "the benchmark of a broad crawl fails",
    ),
    "systemd": Program(
        ("systemd-analyze",),
        {"apt-get": "systemd", "dnf": "systemd", "pacman": "systemd"},
        "the tests of the units fail on Linux",
    ),
    **{
        f"python{version}": Program(
            (f"python{version}",),
            {"brew": f"python@{version}", "conda-forge": f"python={version}"},
            "`make test-python` fails; it needs that Python, or micromamba, mamba or conda",
            may_be_shim=True,
        )
        for version in ("3.11", "3.12", "3.13", "3.14")
    },
}


def main(names: list[str]) -> None:
    missing = [name for name in names if not PROGRAMS[name].find()]
    _from_system(missing)
    _unpack_debs([name for name in missing if not PROGRAMS[name].find()])
    _from_conda_forge([name for name in missing if not PROGRAMS[name].find()])
    for name in missing:
        if not PROGRAMS[name].find():
            print(f"Going on without {name}: {PROGRAMS[name].without_it}.")


def _matches(patterns: tuple[str, ...]) -> list[str]:
    return [path for pattern in patterns for path in sorted(glob.glob(pattern))]  # noqa: PTH207


def _from_system(missing: list[str]) -> None:
    manager = next((name for name in INSTALL if shutil.which(name)), "")
    packages = _packages(missing, manager, "*")
    if manager and packages and _confirm(list(packages), manager):
        if manager == "apt-get":
            _run("apt-get update -qq", as_root=True)
        for each in packages.values():  # one by one, so that a missing package stops no other
            _run(f"{INSTALL[manager]} {each}", as_root=manager != "brew")


def _unpack_debs(missing: list[str]) -> None:
    packages = _packages(missing, "dpkg-deb")
    if shutil.which("apt-get") and packages and _confirm(list(packages), "dpkg-deb"):
        _run("apt-get update -qq", as_root=True)
        Path(PROGRAMS_FOLDER).mkdir(exist_ok=True)
        for name, package in packages.items():
            if not PROGRAMS[name].find():  # an earlier package may have brought it
                _unpack_deb(package, f"{PROGRAMS_FOLDER}/{name}")


def _unpack_deb(package: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if os.geteuid() == 0:
            shutil.chown(scratch, "_apt")  # apt downloads as this user when root runs it
        subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=False)
        for file in Path(scratch).glob(f"{package}_*.deb"):
            _run("dpkg-deb -x", str(file), folder, as_root=False)


def _from_conda_forge(missing: list[str]) -> None:
    conda = next((name for name in CONDAS if shutil.which(name)), "")
    packages = _packages(missing, "conda-forge")
    if conda and packages and _confirm(list(packages), conda):
        create = f"{conda} create -y -q --override-channels -c conda-forge -p"
        for name, package in packages.items():
            _run(create, f"{PROGRAMS_FOLDER}/{name}", package, as_root=False)


def _packages(names: list[str], *managers: str) -> dict[str, str]:
    """Map each program to its package in the first of these managers that has one."""
    return {
        name: found[0]
        for name in names
        if (found := list(filter(None, map(PROGRAMS[name].packages.get, managers))))
    }


def _confirm(missing: list[str], manager: str) -> bool:
    offer = f"{' and '.join(missing)} with {manager}"
    if not sys.stdin.isatty():
        print(f"Installing {offer}...", flush=True)
        return True
    try:
        return input(f"Install {offer}? [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        return False


def _run(command: str, *arguments: str, as_root: bool) -> None:
    words = [*command.split(), *arguments]
    if as_root and os.geteuid() != 0:
        # Without a terminal, sudo must fail rather than wait for a password.
        words = ["sudo", *([] if sys.stdin.isatty() else ["-n"]), *words]
    if shutil.which(words[0]):
        subprocess.run(words, stdout=subprocess.DEVNULL, check=False)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--find"]:
        print(PROGRAMS[sys.argv[2]].find() or sys.exit(f"{sys.argv[2]} is not installed."))
    else:
        main(sys.argv[1:])
