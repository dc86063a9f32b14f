"""deploy/install.py, on a machine that has none of the programs."""

import io

import pytest

from deploy import install


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(install, "OFF_PATH", ())
    return tmp_path


@pytest.fixture
def brew(machine):
    """A package manager that installs an empty redis-server."""
    script = machine / "brew"
    script.write_text(f"#!/bin/sh\n/bin/cp {script} {machine}/$2-server\n")
    script.chmod(0o755)


def test_without_a_package_manager_it_continues_and_says_what_will_not_work(machine, capsys):
    install.main(["chromium"])

    assert "Going on without chromium: pages that need" in capsys.readouterr().out


@pytest.mark.parametrize(("answer", "installed"), [("\n", True), ("n\n", False), ("", False)])
def test_at_a_terminal_it_asks_first(machine, brew, monkeypatch, capsys, answer, installed):
    monkeypatch.setattr("sys.stdin", Terminal(answer))

    install.main(["redis"])

    printed = capsys.readouterr().out
    assert "Install redis with brew?" in printed
    assert (machine / "redis-server").exists() == installed
    assert ("Going on without" in printed) != installed


def test_a_python_that_pyenv_has_not_selected_is_passed_over(machine, monkeypatch):
    monkeypatch.setattr(install, "OFF_PATH", (f"{machine}/own",))
    (machine / "own").mkdir()
    for script, status in ((machine / "python3.14", 127), (machine / "own/python3.14", 0)):
        script.write_text(f"#!/bin/sh\nexit {status}\n")
        script.chmod(0o755)

    assert install.PROGRAMS["python3.14"].find() == f"{machine}/own/python3.14"


def test_a_second_program_from_conda_leaves_the_first_in_place(machine, monkeypatch):
    monkeypatch.setattr(install, "PROGRAMS_FOLDER", str(machine / "own"))
    monkeypatch.setattr(install, "OFF_PATH", (f"{machine}/own/*/bin",))
    monkeypatch.setattr("sys.stdin", io.StringIO())
    # Like the real micromamba, this script empties the prefix.
    (machine / "micromamba").write_text(
        '#!/bin/sh\nPATH=/bin\nrm -rf "$8"; mkdir -p "$8/bin"; cp "$0" "$8/bin/$9"\n'
    )
    (machine / "micromamba").chmod(0o755)

    install.main(["nginx"])
    install.main(["compose"])

    assert all(install.PROGRAMS[name].find() for name in ("nginx", "compose"))
