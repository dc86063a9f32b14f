"""Installs the programs that pip cannot, through the system's package manager.

    python deploy/install.py redis chromium

It asks first at a terminal. What it cannot install it skips, and says what that costs.
"""

import glob
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

# Where packages put programs that are not on an ordinary user's PATH.
OFF_PATH = (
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


@dataclass(frozen=True)
class Program:
    commands: tuple[str, ...]
    packages: dict[str, str]
    """By package manager. "*" is for those that are not named."""
    cost: str

    def find(self) -> str | None:
        folders = [folder for pattern in OFF_PATH for folder in sorted(glob.glob(pattern))]  # noqa: PTH207
        path = os.pathsep.join([os.environ.get("PATH", ""), *folders])
        return next(filter(None, (shutil.which(name, path=path) for name in self.commands)), None)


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
    "postgresql": Program(
        ("initdb",),
        {"brew": "postgresql@17", "dnf": "postgresql-server", "*": "postgresql"},
        "the tests on PostgreSQL and `make chaos` fail",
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
}


def main(names: list[str]) -> None:
    missing = [name for name in names if not PROGRAMS[name].find()]
    manager = next((name for name in INSTALL if shutil.which(name)), None)
    if missing and manager and _agreed(missing, manager):
        if manager == "apt-get":
            _run(manager, "apt-get update -qq")
        for name in missing:  # one by one, so that a missing package costs only itself
            packages = PROGRAMS[name].packages
            _run(manager, f"{INSTALL[manager]} {packages.get(manager, packages['*'])}")
    for name in missing:
        if not PROGRAMS[name].find():
            print(f"Going on without {name}: {PROGRAMS[name].cost}.")


def _agreed(missing: list[str], manager: str) -> bool:
    offer = f"{' and '.join(missing)} with {manager}"
    if not sys.stdin.isatty():
        print(f"Installing {offer}...", flush=True)
        return True
    try:
        return input(f"Install {offer}? [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        return False


def _run(manager: str, command: str) -> None:
    words = command.split()
    if manager != "brew" and os.geteuid() != 0:
        # Away from a terminal, sudo must fail rather than wait for a password.
        words = ["sudo", *([] if sys.stdin.isatty() else ["-n"]), *words]
    if shutil.which(words[0]):
        subprocess.run(words, stdout=subprocess.DEVNULL, check=False)


if __name__ == "__main__":
    main(sys.argv[1:])
