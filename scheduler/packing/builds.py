"""Runs the build tools of a project or a local library, and leaves nothing in its folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from crawlplatform.errors import InvalidError
from scheduler.zip_files import unzip_files

BUILD_SECONDS = 300
MAX_ERROR_LINES = 15
NOT_COPIED = (".venv", "venv", ".tox", "node_modules", "build")


def build_egg(root: Path) -> bytes:
    """Return the egg that a project's own setup.py builds."""
    problem = f"{root / 'setup.py'} builds no egg; fix it, or deploy with --exclude /setup.py"
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as afterwards:
        if not (root / ".eggs").exists():  # where setuptools puts what setup_requires names
            afterwards.callback(shutil.rmtree, root / ".eggs", ignore_errors=True)
        steps = [
            *("egg_info", "--egg-base", scratch),
            *("build", "--build-base", f"{scratch}/build"),
            *("bdist_egg", "--dist-dir", scratch),
        ]
        _run(["setup.py", *steps], root, problem)
        if egg := next(Path(scratch).glob("*.egg"), None):
            return egg.read_bytes()
    raise InvalidError(problem)


def build_wheel(library: Path) -> dict[str, bytes]:
    """Return the files of the wheel of a library's folder, source archive or wheel."""
    if not library.exists():
        raise InvalidError(f"the project requires the local library {library}, which is missing")
    with tempfile.TemporaryDirectory() as name:
        scratch, source = Path(name).resolve(), library
        # pip writes in the folder that it builds, so it gets a copy, at the same path below `top`.
        top = scratch / "top"
        if library.is_dir():
            source = top / library.relative_to(library.anchor)
            _copy(library, source)
        arguments = ["-m", "pip", "wheel", "--no-deps", "--no-input", str(source)]
        _run(arguments, scratch, f"pip could not build the local library {library}")
        files = unzip_files(next(scratch.glob("*.whl")).read_bytes())
    # A library that requires its neighbour by a relative path has named it below `top`.
    copied, real = f"{top.as_uri()}/".encode(), Path(library.anchor).as_uri().encode()
    return {
        name: data.replace(copied, real) if name.endswith(".dist-info/METADATA") else data
        for name, data in files.items()
    }


def _copy(library: Path, target: Path) -> None:
    def left_out(folder: str, names: list[str]) -> list[str]:
        broken_links = [name for name in names if not Path(folder, name).exists()]
        return [*broken_links, *(NOT_COPIED if Path(folder) == library else ())]

    try:
        shutil.copytree(library, target, ignore=left_out)
    except OSError as error:
        raise InvalidError(f"the local library {library} cannot be read: {error}") from None


def _run(arguments: list[str], folder: Path, problem: str) -> None:
    try:
        subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=BUILD_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise InvalidError(f"{problem}\nIt took over {BUILD_SECONDS}s.") from None
    except subprocess.CalledProcessError as error:
        last_lines = error.stderr.strip().splitlines()[-MAX_ERROR_LINES:]
        raise InvalidError("\n".join([problem, *last_lines])) from None
