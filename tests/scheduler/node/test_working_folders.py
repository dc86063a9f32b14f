import io

import pytest
from pydantic import ValidationError

from crawlplatform.protocol import ReleaseRef
from scheduler.node.working_folders import WorkingFolders
from scheduler.packing.checkout import Checkout
from scheduler.packing.contents import gather
from scheduler.packing.egg import pack
from scheduler.policy.eggs import Manifest
from scheduler.zip_files import unzip_files
from tests.support.checkouts import project, write


@pytest.fixture
def log():
    return io.BytesIO()


@pytest.fixture
def attempt_of(tmp_path, log):
    folders = WorkingFolders(tmp_path / "work")

    def attempt_of(release, files):
        checkout = Checkout.read(project(tmp_path / release, files))
        egg = write(tmp_path / f"{release}.egg", unzip_files(pack(gather(checkout, None, None))))
        return folders.use(ReleaseRef(id=release, project="shop", sha256=""), egg, log)

    return attempt_of


def texts(folder):
    files = (each for each in folder.rglob("[!.]*") if each.is_file() and each.stat().st_size)
    return {each.relative_to(folder).as_posix(): each.read_text() for each in files}


def test_a_new_release_updates_its_files_and_keeps_what_jobs_wrote(attempt_of, log):
    old = {"data/words.txt": "old", "gone.txt": "old", "seen.db": "old", "out/.gitkeep": ""}
    with attempt_of("one", old) as folder:
        (folder / "out/items.csv").write_text("job")
        (folder / "seen.db").write_text("job")

    with attempt_of("two", {"data/words.txt": "new", "seen.db": "new"}) as again:
        assert again == folder

    assert texts(folder) == {"data/words.txt": "new", "seen.db": "job", "out/items.csv": "job"}
    assert log.getvalue().decode().splitlines() == [
        f"A job has written {folder / 'seen.db'}, so the release's copy is not used."
    ]


def test_attempts_of_two_releases_at_once_read_their_own_files_and_share_the_rest(attempt_of):
    with attempt_of("one", {"data/words.txt": "old", "gone.txt": "old"}) as first:
        (first / "data/seen.db").write_text("1")

        with attempt_of("two", {"data/words.txt": "new"}) as second:
            assert texts(second) == {"data/words.txt": "new", "data/seen.db": "1"}
            (second / "data/seen.db").write_text("2")
            (second / "items.csv").write_text("job")

        assert not second.exists()
        assert texts(first) == {
            "data/words.txt": "old",
            "gone.txt": "old",
            "data/seen.db": "2",
            "items.csv": "job",
        }


def test_a_shipped_file_that_jobs_add_to_is_shared_by_two_releases_at_once(attempt_of):
    with attempt_of("one", {"README": "old", "seen.txt": "0"}) as first:
        (first / "seen.txt").write_text("01")
        with attempt_of("two", {"README": "new", "seen.txt": "0"}) as second:
            (second / "seen.txt").write_text((second / "seen.txt").read_text() + "2")

    assert texts(first) == {"README": "old", "seen.txt": "012"}


def test_a_folder_may_become_a_file_and_a_file_a_folder(attempt_of):
    with attempt_of("one", {"a/x": "old", "b": "old"}):
        pass
    with attempt_of("two", {"a": "new", "b/x": "new"}) as folder:
        assert texts(folder) == {"a": "new", "b/x": "new"}


def test_a_release_that_only_adds_files_shares_the_folder(attempt_of):
    with attempt_of("one", {"a": "a"}) as first, attempt_of("two", {"a": "a", "b": "b"}) as second:
        assert (second, texts(second)) == (first, {"a": "a", "b": "b"})


@pytest.mark.parametrize("name", ["../up", "/etc/passwd", "a/../../up", r"a\..\..\up"])
def test_an_egg_cannot_name_a_file_outside_the_folder(name):
    with pytest.raises(ValidationError, match="not a path inside the project"):
        Manifest(data_files={name: ""})
