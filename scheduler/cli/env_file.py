"""The option --env-file, for service managers that cannot keep environment variables private."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import read_text

ASSIGNMENT = re.compile(r"""([A-Za-z_][A-Za-z0-9_]*)\s*=\s*(["']?)([^\0]*?)\2(\s+#.*)?""")


def load(
    env_file: Annotated[
        Path | None, typer.Option(help="Lines of NAME=value, which override the environment.")
    ] = None,
) -> None:
    if env_file:
        os.environ.update(_read(env_file))


def _read(path: Path) -> dict[str, str]:
    variables = {}
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if found := ASSIGNMENT.fullmatch(line):
            variables[found[1]] = found[3]
        elif line and not line.startswith("#"):
            # The message does not quote the line, which may hold a secret.
            raise InvalidError(f"{path}: write line {number} as NAME=value")
    return variables
