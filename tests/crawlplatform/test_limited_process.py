import os
import re
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from crawlplatform.limited_process import MB, CallFailedError, LimitedProcess


@pytest.fixture
def process():
    process = LimitedProcess(cpu_seconds=0.5, memory_bytes=100 * MB)
    yield process
    process.stop()


def run(source, **names):
    return partial(exec, source, names)


def test_calls_share_one_process_until_it_is_stopped(process):
    pid = process.call(os.getpid)
    process.call(partial(print, "this must not be taken for a reply", flush=True))

    assert process.call(os.getpid) == pid != os.getpid()
    process.stop()
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (partial(re.match, "(a+)+b", "a" * 99), "takes over 0.5 s of CPU time"),
        (partial(int, "x"), "raised ValueError"),
        (partial(os._exit, 1), "ended the process"),
    ],
)
def test_a_call_that_fails_says_why_and_the_next_one_works(process, function, message):
    with pytest.raises(CallFailedError, match=message):
        process.call(function)

    assert process.call(partial(int, "1")) == 1


def test_a_call_that_takes_too_much_memory_is_stopped():
    process = LimitedProcess(cpu_seconds=60, memory_bytes=50 * MB)

    with pytest.raises(CallFailedError, match="takes over 50MB of memory"):
        process.call(run("import time; kept = b'x' * size; time.sleep(60)", size=60 * MB))


def test_time_in_which_the_process_does_not_run_is_not_counted(process):
    assert process.call(partial(time.sleep, 0.7)) is None


def test_a_call_is_repeated_once_if_its_process_dies(process, tmp_path):
    mark = Path(tmp_path, "died")

    process.call(run("import os\nif not mark.exists(): mark.touch(); os._exit(1)", mark=mark))

    assert mark.exists()


def test_an_entry_of_the_path_that_is_not_text_is_ignored_as_imports_do(process, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("lib")])

    assert process.call(partial(int, "1")) == 1
