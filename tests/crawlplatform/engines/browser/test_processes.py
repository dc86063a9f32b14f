"""Python processes stand in for the driver and Chromium, which are known by their arguments."""

import subprocess
import sys

import psutil
import pytest
from scrapy.settings import Settings

from crawlplatform.engines.browser.processes import MB, BrowserProcesses, MemoryLimits
from crawlplatform.engines.browser.setup import BrowserError
from crawlplatform.exceptions import RequestLostError
from tests.support.servers import is_alive
from tests.support.waiting import until

CHILD = "import sys, time; kept = b'x' * (int(sys.argv[1]) << 20); time.sleep(120)"
DRIVER = f"""
import subprocess, sys
for line in sys.stdin:
    print(subprocess.Popen([sys.executable, "-Sc", {CHILD!r}, *line.split()]).pid, flush=True)
"""


@pytest.fixture
def processes():
    yield (found := BrowserProcesses(MemoryLimits(50 * MB, 1000 * MB, 100 * MB)))
    found.kill()


@pytest.fixture
def start(processes):
    """Start a driver, and return a function that gives it a child of so many megabytes."""
    command, pipe = [sys.executable, "-Sc", DRIVER, "run-driver"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as driver:

        def start_child(megabytes, kind):
            print(megabytes, f"--type={kind}", file=driver.stdin, flush=True)
            return psutil.Process(int(driver.stdout.readline()))

        yield start_child
        processes.kill()


def test_only_the_renderer_that_is_over_the_limit_is_killed(processes, start):
    small, large = start(1, "renderer"), start(60, "renderer")

    until(lambda: not is_alive(large), "the kill")

    assert "the page used over 50MB" in str(processes.take_error())
    assert (processes.take_error(), processes.overuse, is_alive(small)) == (None, "", True)


def test_the_whole_browser_is_killed_if_its_other_processes_are_over_their_limit(processes, start):
    renderer = start(1, "renderer")
    start(110, "utility")

    until(lambda: not is_alive(renderer), "the kill")

    assert (processes.take_error(), processes.overuse) == (None, "it uses over 100MB of memory")


def test_a_dead_drivers_children_are_killed_and_no_other_process_is(processes, start):
    orphan, hog = start(1, "utility"), start(60, "renderer")
    until(lambda: not is_alive(hog), "a sample")
    (driver := orphan.parent()).kill()
    until(lambda: not is_alive(driver), "the driver's death")

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        processes.kill()
        until(lambda: not is_alive(orphan), "the kill")

    assert other.returncode == 0


@pytest.mark.parametrize(
    ("pages", "error"),
    [
        ([], type(None)),
        ([512, 512], type(None)),
        ([513, 1], RequestLostError),
        ([400, 400, 300], BrowserError),
    ],
)
def test_a_page_is_retried_only_if_its_neighbours_share_the_blame(pages, error):
    limits = MemoryLimits.from_settings(Settings({"CRAWL_BROWSER_PAGES": 4}))

    assert type(limits.error_for_largest([each * MB for each in pages])) is error


def test_the_limits_follow_the_settings():
    def limits(pages, size):
        settings = Settings({"CRAWL_BROWSER_PAGES": pages, "CRAWL_BROWSER_PAGE_MB": size})
        return MemoryLimits.from_settings(settings)

    assert limits(1, 100) == MemoryLimits(100 * MB, 100 * MB, 512 * MB)
    assert limits(1, 512) == MemoryLimits(512 * MB, 512 * MB, 1024 * MB)
    assert limits(8, 500) == MemoryLimits(500 * MB, 2000 * MB, 2000 * MB)
    assert limits(4, 0) is None
