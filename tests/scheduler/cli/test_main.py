from tests.support.cluster import ROOT, run

SLOW_TO_IMPORT = {"chardet", "cryptography", "fastapi", "pydantic", "scrapy", "sqlalchemy"}


def test_crawlctl_starts_without_the_libraries_that_few_commands_need():
    code = "import sys, scheduler.cli.main; print(*sys.modules)"
    loaded = set(run("python", "-c", code, cwd=ROOT).stdout.split())

    assert "scheduler.cli.domains" in loaded
    assert loaded & SLOW_TO_IMPORT == set()
