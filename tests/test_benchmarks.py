"""The benchmarks take hours, so these quick checks notice when a change breaks one."""

import subprocess
import sys

import pytest

from tests.support.cluster import ROOT, clean_environment


def python(code):
    """Run in another process, since a benchmark may change global state."""
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_benchmark_can_be_imported():
    names = [path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py")]
    assert "speed" in names
    python("".join(f"import benchmarks.{name}\n" for name in names))


@pytest.mark.servers
def test_a_url_of_the_site_spider_takes_less_of_redis_than_under_scrapy_redis():
    code = "from benchmarks.memory import *\n"
    code += "print(bytes_per_url(3000, fill_ours), bytes_per_url(3000, fill_theirs))"
    ours, theirs = map(float, python(code).split())
    assert 0 < ours < theirs
