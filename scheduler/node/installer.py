"""Runs pip to install a release's libraries beside the node's own packages.

pip works in a virtual environment that also sees the node's packages, so it adds only what is
missing.
"""

import json
import subprocess
import sys
import time
import venv
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from crawlplatform.errors import InvalidError
from crawlplatform.masking import mask_url
from crawlplatform.protocol import INSTALL_SECONDS
from scheduler.node.processes import TAG_VARIABLE, kill_tagged
from scheduler.node.spawning import environment
from scheduler.policy.pins import (
    at_revision,
    name_of,
    origin_of,
    pin_of_url,
    write_origin,
    write_pin,
)

MAX_ERROR_LINES = 25
NODE_PACKAGES_PTH = "node.pth"


class VersionConflictError(InvalidError):
    """No set of versions meets the requirements and the constraints together."""


class Installer:
    """Installs one set of libraries in the empty folder ``work``. They end up in ``packages``."""

    def __init__(self, work: Path, platform: Mapping[str, str], tag: str) -> None:
        self._work, self._platform, self._tag = work, platform, tag
        self._deadline = time.monotonic() + INSTALL_SECONDS
        venv.create(work / "env", symlinks=sys.platform != "win32")
        self.packages = next((work / "env").glob("[Ll]ib/**/site-packages"))

    def install(
        self, wanted: Sequence[Requirement], pins: Sequence[str], preferred: Sequence[str]
    ) -> list[str]:
        """Install the libraries, and return their pins. ``preferred`` versions may give way."""
        # Leave out the standard library's folders. pip hides the listed folders from a build.
        own = [folder for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
        self._write(self.packages / NODE_PACKAGES_PTH, own)
        # Passed in files and not as arguments, because a URL may hold a password.
        self._write(self._work / "requirements.txt", (_line(each, pins) for each in wanted))
        self._install_first_possible(self._constraints_to_try(wanted, pins, preferred))
        (self.packages / NODE_PACKAGES_PTH).unlink()
        if replaced := [name for name in self._installed() if name in self._platform]:
            self._pip("uninstall", "--yes", *replaced)
        return sorted(
            write_pin(name, each.version, _origin(each)) for name, each in self._installed().items()
        )

    def _constraints_to_try(
        self, wanted: Sequence[Requirement], pins: Sequence[str], preferred: Sequence[str]
    ) -> list[list[str]]:
        """List sets of constraints, strictest first.

        pip cannot be told to ignore a library's pin on one of the platform's packages. So the last
        sets let it install the other version, which is removed again afterwards.
        """
        fixed = [write_pin(*each) for each in self._platform.items()]
        required = [pin for pin in pins if name_of(pin) not in self._platform]
        decided = {*self._platform, *map(name_of, pins)}
        kept = [pin for pin in preferred if name_of(pin) not in decided and _fits(pin, wanted)]
        choices = [kept, []] if kept else [[]]
        return [[*platform, *required, *each] for platform in (fixed, []) for each in choices]

    def _install_first_possible(self, alternatives: list[list[str]]) -> None:
        conflict = None
        for constraints in alternatives:
            self._write(self._work / "pins.txt", constraints)
            try:
                self._pip("install", "-r", "requirements.txt", "-c", "pins.txt")
            except VersionConflictError as error:
                conflict = error
            except InvalidError as error:
                raise InvalidError(f"{conflict}\n{error}" if conflict else str(error)) from None
            else:
                return
        assert conflict is not None
        raise conflict

    def _pip(self, *arguments: str) -> None:
        pip = [sys.executable, "-m", "pip", "--python", "env", "--disable-pip-version-check"]
        log = self._work / "output"
        try:
            with log.open("wb") as file:
                code = subprocess.call(
                    [*pip, "--no-input", *arguments],
                    cwd=self._work,
                    env=environment({TAG_VARIABLE: self._tag, "GIT_TERMINAL_PROMPT": "0"}),
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    timeout=self._deadline - time.monotonic(),
                )
        except subprocess.TimeoutExpired:
            raise InvalidError(f"pip took over {INSTALL_SECONDS}s. Provide wheels.") from None
        finally:
            kill_tagged(self._tag)
        if code:
            output = log.read_text(errors="replace")
            kind = VersionConflictError if "ResolutionImpossible" in output else InvalidError
            raise kind(_summary(output))

    def _installed(self) -> dict[str, metadata.Distribution]:
        found = metadata.distributions(path=[str(self.packages)])
        return {canonicalize_name(each.name): each for each in found}

    def _write(self, path: Path, lines: Iterable[str]) -> None:
        path.write_text("\n".join(lines), encoding="utf-8")


def _line(requirement: Requirement, pins: Sequence[str]) -> str:
    """Write a requirement for pip, with the pinned commit in place of a git branch."""
    if not (url := requirement.url):
        return str(requirement)
    if url.startswith("git+") and (pin := pin_of_url(requirement, pins)):
        url = at_revision(url, pin.rpartition("@")[2])
    if requirement.extras:
        return f"{requirement.name}[{','.join(requirement.extras)}] @ {url}"
    return url  # without the name, which is only a guess if the project gave none


def _fits(pin: str, wanted: Sequence[Requirement]) -> bool:
    version = pin.split("==")[1].split()[0]
    same_library = [each for each in wanted if canonicalize_name(each.name) == name_of(pin)]
    return not origin_of(pin) and all(
        not each.url and each.specifier.contains(version, prereleases=True) for each in same_library
    )


def _origin(installed: metadata.Distribution) -> str:
    """Return the origin of a library that came from a URL, for its pin."""
    source = json.loads(installed.read_text("direct_url.json") or "{}")
    hashes = source.get("archive_info", {}).get("hashes", {})
    revision = source.get("vcs_info", {}).get("commit_id") or hashes.get("sha256")
    return write_origin(source["url"], revision) if revision else ""


def _summary(output: str) -> str:
    """Summarise pip's output, with its first error on the first line."""
    lines = [line for line in output.splitlines() if line.strip() and "WARNING" not in line]
    errors = (line for line in lines if line.lower().startswith("error"))
    first = next(errors, "it gave no reason").removeprefix("ERROR: ")
    clash = "(constraint)" in output
    hint = ["A constraint is a locked version, or one that the platform runs on."] if clash else []
    summary = [f"pip could not install its requirements: {first}", *lines[-MAX_ERROR_LINES:], *hint]
    return "\n".join(map(mask_url, summary))
