"""Installs the libraries that releases require, each set in a folder of its own.

pip installs into a virtual environment that also sees the node's packages, so it adds only what is
missing. An attempt puts the resulting folder on sys.path ahead of the node's packages.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
import threading
import venv
from collections import defaultdict
from collections.abc import Collection, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import INSTALL_SECONDS, ReleaseRef
from scheduler.files import publish_folder
from scheduler.node.pins import for_this_machine, is_satisfied, platform_pins, without_platform
from scheduler.node.processes import TAG_VARIABLE, kill_tagged
from scheduler.node.spawning import environment

MAX_ERROR_LINES = 25
NODE_PACKAGES_PTH = "node.pth"


class LibraryCache:
    def __init__(self, folder: Path, scratch: Path, tag: str) -> None:
        self._folder, self._scratch, self._tag = folder, scratch, tag
        self._platform = platform_pins()
        self._locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        folder.mkdir(exist_ok=True)

    def resolve(self, release: ReleaseRef) -> ReleaseRef:
        """Install a new release's libraries, and pin the versions that every node must use."""
        if not self._needs_any(release):
            return release
        return release.model_copy(update={"pins": self._install(release)})

    def ensure_installed(self, release: ReleaseRef) -> Path | None:
        """Return the folder of a release's libraries, or None if the node's packages suffice."""
        if not (release.pins or self._needs_any(release)):
            return None
        with self._locks[path := self._path(release, release.pins)]:
            if not path.is_dir():
                self._install(release, path)
            path.touch()
        return path

    def unused(self, wanted: Collection[ReleaseRef]) -> set[Path]:
        return set(self._folder.iterdir()) - {self._path(each, each.pins) for each in wanted}

    def _needs_any(self, release: ReleaseRef) -> bool:
        return not all(map(is_satisfied, for_this_machine(release.requirements)))

    def _path(self, release: ReleaseRef, pins: Sequence[str]) -> Path:
        """A project's releases with equal requirements share a folder, until a node upgrade."""
        facts = [release.project, release.requirements, pins, self._platform, sys.version]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        return self._folder / digest[:24]

    def _install(self, release: ReleaseRef, target: Path | None = None) -> list[str]:
        wanted = for_this_machine(release.requirements)
        self._check_conflicts(wanted)
        wanted = without_platform(wanted)
        fixed = [f"{name}=={version}" for name, version in self._platform.items()]
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            packages = _new_environment(work := Path(name))
            # Passed in files and not as arguments, because a URL may hold a password.
            (work / "requirements.txt").write_text("\n".join(map(str, wanted)), encoding="utf-8")
            (work / "pins.txt").write_text("\n".join([*fixed, *release.pins]), encoding="utf-8")
            self._run_pip(work)
            (packages / NODE_PACKAGES_PTH).unlink()
            found = metadata.distributions(path=[str(packages)])
            pins = sorted(f"{canonicalize_name(each.name)}=={each.version}" for each in found)
            publish_folder(packages, target or self._path(release, pins))
        return pins

    def _check_conflicts(self, wanted: list[Requirement]) -> None:
        for each in wanted:
            pinned = self._platform.get(canonicalize_name(each.name))
            if pinned and (each.url or not each.specifier.contains(pinned, prereleases=True)):
                raise InvalidError(
                    f"It requires {each.name}{each.specifier}, and the platform runs on "
                    f"{each.name} {pinned}. Allow that version in install_requires."
                )

    def _run_pip(self, work: Path) -> None:
        pip = [sys.executable, "-m", "pip", "--python", "env", "--disable-pip-version-check"]
        command = [*pip, "install", "--no-input", "-r", "requirements.txt", "-c", "pins.txt"]
        tag, output = f"{self._tag}{work.name}|", work / "output"
        try:
            with output.open("wb") as file:
                code = subprocess.call(
                    command,
                    cwd=work,
                    env=environment({TAG_VARIABLE: tag}),
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    timeout=INSTALL_SECONDS,
                )
        except subprocess.TimeoutExpired:
            raise InvalidError(f"pip took over {INSTALL_SECONDS}s. Provide wheels.") from None
        finally:
            kill_tagged(tag)
        if code:
            raise InvalidError(_pip_error(output.read_text(errors="replace")))


def _new_environment(work: Path) -> Path:
    venv.create(work / "env", symlinks=sys.platform != "win32")
    packages = next((work / "env").glob("[Ll]ib/**/site-packages"))
    # Leave out the standard library's folders. pip hides the listed folders from a build.
    own = [folder for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
    (packages / NODE_PACKAGES_PTH).write_text("\n".join(own), encoding="utf-8")
    return packages


def _pip_error(output: str) -> str:
    """Summarise pip's output, with its first error on the first line."""
    lines = [line for line in output.splitlines() if line.strip() and "WARNING" not in line]
    errors = (line for line in lines if line.lower().startswith("error"))
    first = next(errors, "it gave no reason").removeprefix("ERROR: ")
    clash = "(constraint)" in output
    hint = ["A constraint is a version that the platform runs on."] if clash else []
    tail = lines[-MAX_ERROR_LINES:]
    return "\n".join([f"pip could not install its requirements: {first}", *tail, *hint])
