import pytest

from scheduler.cli.doctor import _machine


def folder_findings(folder):
    return [each.finding for each in _machine(folder) if each.name == "folder"]


@pytest.fixture
def folder(tmp_path):
    """What `crawlctl node` leaves in the current folder."""
    folder = tmp_path / ".crawl"
    (folder / "node").mkdir(mode=0o700, parents=True)
    folder.chmod(0o755)
    return folder


def test_an_open_folder_that_holds_only_private_folders_is_no_problem(folder):
    assert folder_findings(folder) == []


def test_an_open_folder_with_a_file_or_an_open_folder_in_it_gets_a_warning(folder):
    warning = [f"Any user of this machine may enter {folder}."]

    (folder / "node").chmod(0o755)
    assert folder_findings(folder) == warning

    (folder / "node").chmod(0o700)
    (folder / "crawl.db").touch()
    assert folder_findings(folder) == warning

    folder.chmod(0o700)
    assert folder_findings(folder) == []
