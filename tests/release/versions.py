"""The released versions, installed from git history, and today's version beside them."""

import io
import json
import site
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.support.cluster import clean_environment

# Add a line for each release.
RELEASED_COMMITS = {
    "0.1.0": "695bbd42be99f9a090408badc791268c5276177f",
}

ROOT = Path(__file__).parent.parent.parent
PACKAGES = ("crawlplatform", "scheduler")


@dataclass(frozen=True)
class Version:
    """One version's source tree, and a Python interpreter that imports it."""

    name: str
    source: Path
    python: Path

    @property
    def crawlctl(self):
        return self.python.with_name("crawlctl")

    @property
    def project(self):
        return tomllib.loads((self.source / "pyproject.toml").read_text())["project"]

    @cached_property
    def number(self):
        return self.imported()[0]

    @cached_property
    def description(self):
        """What the version offers, by topic."""
        return json.loads(self.run_python(Path(__file__).with_name("describe.py")))

    def run_python(self, *arguments):
        # With -P, a package in the working folder cannot hide the installed one.
        return output_of([self.python, "-P", *arguments])

    def imported(self):
        """Return the version number that the interpreter sees, and its packages' folders."""
        script = (
            "import json, crawlplatform as c, scheduler as s;"
            "print(json.dumps([c.__version__, *c.__path__, *s.__path__]))"
        )
        number, *folders = json.loads(self.run_python("-c", script))
        return number, [Path(folder).resolve() for folder in folders]


TODAY = Version("today", ROOT, Path(sys.executable))


def install(number, folder):
    """Install a release in a virtual environment of its own, which borrows today's libraries."""
    release = Version(number, folder / "source", folder / "venv/bin/python")
    _check_out(RELEASED_COMMITS[number], release.source)
    venv.create(folder / "venv", symlinks=True)

    # Python does not read the .pth files in a folder that another .pth file names, so today's
    # editable install stays out. Unlike PYTHONPATH, this holds in every child process.
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
    search_path = [str(release.source), *site.getsitepackages()]
    (site_packages / "release.pth").write_text("\n".join(search_path))

    module, function = release.project["scripts"]["crawlctl"].split(":")
    release.crawlctl.write_text(
        f"#!{release.python}\nfrom {module} import {function}\n{function}()"
    )
    release.crawlctl.chmod(0o755)

    assert release.imported() == (number, [(release.source / name).resolve() for name in PACKAGES])
    return release


def _check_out(commit, folder):
    command = ["git", "archive", "--format=zip", commit]
    done = subprocess.run(command, cwd=ROOT, capture_output=True)
    assert done.returncode == 0, (
        f"The release tests need commit {commit} from git history. Use a full clone, or run "
        f"`git fetch --unshallow` in a shallow one. git said: {done.stderr.decode()}"
    )
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)


def output_of(command, *, env=None, cwd=None):
    """Run a command that must succeed, and return its standard output."""
    command = [str(word) for word in command]
    env = env or clean_environment()
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout
