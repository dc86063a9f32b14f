"""Runs the build tools of a project or a local library, and leaves nothing in its folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from crawlplatform.errors import InvalidError

BUILD_SECONDS = 300
MAX_ERROR_LINES = 15
NOT_COPIED = shutil.ignore_patterns(".venv", "venv", ".tox", "node_modules", "build", "__pycache__")


def build_egg(root: Path) -> bytes:
    """Return the egg that a project's own setup.py builds."""
    with tempfile.TemporaryDirectory() as scratch:
        steps = [
            *("egg_info", "--egg-base", scratch),
            *("build", "--build-base", f"{scratch}/build"),
            *("bdist_egg", "--dist-dir", scratch),
        ]
        problem = f"{root / 'setup.py'} failed; fix it, or deploy with --exclude /setup.py"
        _run(["setup.py", *steps], root, problem)
        return next(Path(scratch).glob("*.egg")).read_bytes()


def build_wheel(library: Path) -> bytes:
    """Return the wheel of a library's folder, source archive or wheel."""
    if not library.exists():
        raise InvalidError(f"the project requires the local library {library}, which is missing")
    with tempfile.TemporaryDirectory() as scratch:
        source = library
        if library.is_dir():  # pip would write its build files there
            source = shutil.copytree(library, Path(scratch, "source"), ignore=NOT_COPIED)
        arguments = ["-m", "pip", "wheel", "--no-deps", "--no-input", str(source)]
        _run(arguments, Path(scratch), f"pip could not build the local library {library}")
        return next(Path(scratch).glob("*.whl")).read_bytes()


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
