"""The main program of an attempt's process, and of the process that checks a new egg.

    python -P runner.py EGG_FOLDER crawl                reads its Launch from standard input
    python -P runner.py EGG_FOLDER check FILE SECONDS   writes an Inspection to the file

The first line of standard input is JSON with the libraries' folder, the secrets and the stop file.

This file is run by its path, and imports only the standard library until the egg is first on
sys.path. Otherwise an installed package would silently win over the egg's package of the same name.
"""

import atexit
import faulthandler
import gc
import importlib.util
import io
import json
import os
import signal
import site
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

STOP_POLL_SECONDS = 0.25
BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
COMPRESSED_FILES = ("BZ2File", "GzipFile", "LZMAFile", "ZipFile")  # valid only once closed


def main(egg: str, command: str, result: str = "", seconds: str = "") -> NoReturn:
    faulthandler.enable()
    if seconds:  # shows where an egg hangs, shortly before the node kills it
        faulthandler.dump_traceback_later(float(seconds) * 0.8)
    first_line, _, launch = sys.stdin.buffer.read().decode().partition("\n")
    setup = json.loads(first_line)
    # The platform's own clients, such as the archive's, must not take a project's secrets for the
    # node's variables of the same names.
    shadowed = {name: os.environ.get(name) for name in setup["secrets"]}
    os.environ.update(setup["secrets"])
    if stop_file := setup["stop_file"]:
        threading.Thread(target=_stop_when_created, args=(Path(stop_file),), daemon=True).start()
    if libraries := setup["libraries"]:
        sys.path.insert(0, libraries)
        site.addsitedir(libraries)  # for its .pth files
    sys.path.insert(0, egg)
    sys.dont_write_bytecode = False  # otherwise each job would compile the egg again
    _require_own_settings(Path(egg))

    gc.disable()  # imported modules are never freed, so the collector can skip them
    from crawlplatform.attempt import main as runtime

    gc.freeze()
    gc.enable()

    if command == "crawl":
        atexit.register(_flush_open_files)  # before the project's handlers, so it runs after them
        sys.exit(runtime.run_attempt(json.dumps(json.loads(launch) | {"shadowed": shadowed})))
    Path(result).write_text(runtime.inspect_egg(), encoding="utf-8")
    os._exit(0)  # without waiting for any thread that the import started


def _flush_open_files() -> None:
    """Write out the files that the project has left open.

    Python's exit does that only for objects that it frees, and it does not free the spider.
    """
    objects = gc.get_objects()  # only those created since gc.freeze()
    flushes = [each.flush for each in objects if type(each) in BUFFERED_FILES]
    closes = [each.close for each in objects if type(each).__name__ in COMPRESSED_FILES]
    # A buffer may lie above a compressed file or below it.
    for write_out in (*flushes, *closes, *flushes):
        with suppress(Exception):  # for example, it is closed already
            write_out()


def _stop_when_created(file: Path) -> None:
    """Raise SIGTERM once the file exists. On Windows no other process can send that signal."""
    while not file.exists():
        time.sleep(STOP_POLL_SECONDS)
    signal.raise_signal(signal.SIGTERM)


def _require_own_settings(egg: Path) -> None:
    """Exit if the settings package would be imported from anywhere but the egg."""
    package = os.environ["SCRAPY_SETTINGS_MODULE"].partition(".")[0]
    if not any(egg.glob(f"{package}.py*")) and not (egg / package).is_dir():
        sys.exit(f"The egg does not hold {package}, where its settings are. Add it in setup.py.")
    spec = importlib.util.find_spec(package)
    if spec and spec.origin and not Path(spec.origin).is_relative_to(egg):
        sys.exit(f"Another {package} hides the egg's. Rename the egg's, or give it an __init__.py.")


if __name__ == "__main__":
    main(*sys.argv[1:])
