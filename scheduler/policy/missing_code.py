"""Recognises an error that a missing module or file caused, and says how to supply it.

The rules read Python's own messages, so they also work for eggs and nodes of older versions.
"""

import re

MODULE = re.compile(r"No module named '([\w.]+)'")
NAME = re.compile(r"ImportError: cannot import name '(\w+)' from '([\w.]+)'")
LIBRARY = re.compile(r"requires installing ([\w-]+)|missing ([\w-]+) library")
FILE = re.compile(r"FileNotFoundError: \[\w+ \d+\] [^:]*: b?(['\"])(.+?)\1")
UNNAMED = re.compile(r"(?<!\S)(?:(FileNotFound)|Import|ModuleNotFound)Error\b(?!: \[\w+ \d+\])")
EGG_FOLDER = re.compile(r".*\.egg[/\\]+")

DECLARE = (
    "add it to the project's requirements.txt or pyproject.toml, and deploy with `crawlctl deploy`"
)
SHIP_MODULE = (
    f"If it is a library, {DECLARE}, which reads those files. If it is the project's own, that "
    "command ships it too."
)
SHIP_FILE = (
    "If it is part of the project, deploy with `crawlctl deploy`, which ships data files unless "
    "they are hidden or git-ignored."
)


def explain_missing(*errors: str) -> str:
    """Name the missing thing and the fix, or return "" if none of the errors has such a cause."""
    text = "\n".join(errors)
    if match := MODULE.search(text):
        return f"The module {match[1]!r} is missing on the node. {SHIP_MODULE}"
    if match := FILE.search(text):
        path = EGG_FOLDER.sub("", match[2])
        return f"The file '{path}', or its folder, is missing on the node. {SHIP_FILE}"
    if match := LIBRARY.search(text):
        return f"The library {match[1] or match[2]} is missing on the node: {DECLARE}."
    if match := NAME.search(text):
        return (
            f"The module {match[2]!r} on the node has no {match[1]!r}. If it is a library, state "
            f"the version that the project needs: {DECLARE}."
        )
    if not (match := UNNAMED.search(text)):
        return ""
    if match[1]:
        return f"A file is missing on the node. {SHIP_FILE}"
    return f"A module cannot be imported on the node. {SHIP_MODULE}"
