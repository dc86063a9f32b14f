"""Starting a service unattended: --env-file, tokens from the environment, and --built-in."""

import os

import pytest

from crawlplatform.errors import InvalidError
from scheduler.cli import env_file
from tests.support.cluster import run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_is_read_literally_whichever_editor_wrote_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(os, "environ", {"A": "old", "KEPT": "yes"})
    text = '# note\r\nA=x=1#%PATH%$HOME\r\n\r\n B = "two words" # why\r\nC=C:\\new\r\nD=\r\n'
    (tmp_path / "env").write_bytes(text.encode(encoding))

    env_file.load(tmp_path / "env")

    wanted = {"A": "x=1#%PATH%$HOME", "B": "two words", "C": r"C:\new", "D": "", "KEPT": "yes"}
    assert os.environ == wanted


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"A=1\nhunter2", "write line 2 as NAME=value"), (b"A=\xe9", "not UTF-8"), (None, "be read")],
)
def test_a_bad_env_file_is_refused_without_being_quoted(tmp_path, data, message):
    if data:
        (tmp_path / "env").write_bytes(data)

    with pytest.raises(InvalidError, match=message) as refusal:
        env_file.load(tmp_path / "env")
    assert "hunter2" not in str(refusal.value).replace(str(tmp_path), "")


@pytest.mark.servers
@pytest.mark.long
@pytest.mark.parametrize(
    ("token", "message"), [("short", "must have at least 16"), ("a" * 20, "repeats another")]
)
def test_a_scheduler_refuses_a_weak_or_shared_token(tmp_path, env, token, message):
    env |= {"CRAWL_TOKEN": "a" * 20, "CRAWL_NODE_TOKEN": token}

    done = run("crawlctl", "serve", "--dir", tmp_path, "--port", 0, env=env)

    assert done.returncode == 1
    assert f"CRAWL_NODE_TOKEN {message}" in done.stderr


def test_built_in_is_not_mixed_with_a_project():
    done = run("crawlctl", "deploy", "--built-in", "--project", "mine")

    assert (done.returncode, "takes no source" in done.stderr) == (2, True)
