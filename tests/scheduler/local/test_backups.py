import json
from contextlib import closing

import pytest

from crawlplatform.errors import CrawlError
from scheduler.local.backups import back_up, restore
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.eggs import zipped


@pytest.fixture
def backup(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/crawl.db")) as db:
        migrate(db)
    (tmp_path / "archive/job").mkdir(parents=True)
    (tmp_path / "archive/job/page").write_text("kept")
    back_up(tmp_path, tmp_path / "backup.zip", with_archive=True)
    return tmp_path / "backup.zip"


@pytest.mark.parametrize(
    ("corrupt", "words"),
    [
        (lambda data: data[:-30], "is not a complete backup"),
        (lambda data: data.replace(b"kept", b"lost"), "is not a complete backup"),
        (lambda _: zipped({"other": ""}), "is not a complete backup"),
        (lambda _: zipped({"backup.json": json.dumps({"format": 2, "version": "9"})}), "upgrade"),
    ],
)
def test_a_corrupt_or_newer_backup_is_refused_and_leaves_no_files(backup, tmp_path, corrupt, words):
    backup.write_bytes(corrupt(backup.read_bytes()))

    with pytest.raises(CrawlError, match=words):
        restore(backup, tmp_path / "new")

    assert list((tmp_path / "new").iterdir()) == []


def test_a_backup_overwrites_only_another_backup(backup, tmp_path):
    back_up(tmp_path, backup, with_archive=False)

    with pytest.raises(CrawlError, match="is not a backup"):
        back_up(tmp_path, tmp_path / "crawl.db", with_archive=False)
