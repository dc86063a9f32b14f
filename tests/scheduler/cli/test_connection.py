import pytest

from tests.support.cluster import clean_environment, run
from tests.support.sites import Reply

pytestmark = pytest.mark.servers


def test_a_command_waits_out_a_refusal_and_says_why(site):
    message = "the scheduler is busy: the limit of 128 open downloads is reached; try again shortly"
    busy = Reply(f'{{"message": "{message}"}}', 503, {"Retry-After": 0})
    site.pages["/api/jobs/j/log"] = iter([busy, busy, Reply("a line\n")]).__next__

    done = run("crawlctl", "logs", "j", env=clean_environment(CRAWL_URL=site.url, CRAWL_TOKEN="t"))

    assert (done.returncode, done.stdout) == (0, "a line\n")
    assert done.stderr == f"Waiting, because {message.partition(';')[0]}.\n"
