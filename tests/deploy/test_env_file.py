"""The syntax that --env-file reads."""

import os
import shlex
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.errors import InvalidError
from scheduler.cli import env_file, services

AWKWARD = "ab1 \t\n'\"\\$`#=;é"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("env") / "env"

    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with patch.object(os, "environ", {}) as variables:
            env_file.load(path)
        return variables

    return load


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_output_of_crawlctl_env_is_read_back(load, monkeypatch, capsys, as_json, encoding):
    access = SimpleNamespace(urls=["http://[::1]:6800", "http://b"], token="it's a \"$#\\n" * 20)
    monkeypatch.setattr(services, "find_cluster", lambda folder: access)
    services.env(as_json=as_json)

    found = load(capsys.readouterr().out.replace("\n", "\r\n").encode(encoding))

    assert found == {"CRAWL_URL": "http://[::1]:6800,http://b", "CRAWL_TOKEN": access.token}


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("A=$HOME${B}`id`#x", {"A": "$HOME${B}`id`#x"}),
        ("A=\"C:\\new\\\"\nB='\\\\host\\share'", {"A": "C:\\new\\", "B": r"\\host\share"}),
        ('A="a"b"\nB=it\'s\nC=two words # why', {"A": 'a"b', "B": "it's", "C": "two words"}),
        ('A="x # y" # why\nB= #1', {"A": "x # y", "B": "#1"}),
        ('A="open\n# note\nB=5"', {"A": '"open', "B": '5"'}),
        ("export=1\nexported = 2", {"export": "1", "exported": "2"}),
        ("A=1\nA=2", {"A": "2"}),
    ],
)
def test_a_plain_line_is_literal(load, text, variables):
    assert load(text) == variables


@pytest.mark.parametrize(
    "text",
    [
        "#!/bin/sh\n  export\tA=1 # why\n\nexport B='x # y'",
        'export A=1 B="x # y";',
        "export A=x#1\nexport B= # none",
        r'export A="\$1 \"\\ \n" B=a\ b',
        "export A='one\ntwo' B=\"three\\\nfour\"",
        "export A=1 \\\n  B=2",
    ],
)
def test_an_export_line_means_what_it_does_in_a_shell(load, text):
    script = f'{text}\nprintf "%s|%s" "$A" "$B"'
    shell = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)
    assert load(text) == dict(zip("AB", shell.stdout.split("|"), strict=True))


def test_an_export_line_expands_nothing(load):
    assert load('export A=$HOME B="$(id) `id`"') == {"A": "$HOME", "B": "$(id) `id`"}


def test_a_quoted_value_may_span_lines(load):
    key = "-----BEGIN KEY-----\nab+/\ncd==\n-----END KEY-----"
    assert load(f'A="{key}" # why\nB=2'.replace("\n", "\r\n")) == {"A": key, "B": "2"}


def test_files_with_byte_order_marks_can_be_joined(load):
    assert load("\ufeffA=1\r\n\ufeffexport B=2\r\n") == {"A": "1", "B": "2"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A=1\n\nexport B='hunter2\nC=3", "write line 3 as export NAME='value'"),
        ("export A='x\ny'\nexport B=two hunter2", "write line 3 as export NAME='value'"),
        ("export A=1; echo hunter2", "write line 1 as export NAME='value'"),
        ("A: hunter2", "write line 1 as NAME=value"),
        ('A="x\nhunter2', "write line 2 as NAME=value"),
        (b"A=1\n" + "B=hunter2".encode("utf-16-le"), "line 2 is not UTF-8"),
        ('{"A": "hunter2"', "not valid JSON"),
        ('{"A": ["hunter2"]}', 'as "NAME": "value"'),
        ('{"A=hunter2": ""}', 'as "NAME": "value"'),
        (r'{"A": "hunter2\u0000"}', 'as "NAME": "value"'),
    ],
)
def test_an_error_says_what_to_write_and_quotes_nothing(load, content, message):
    with pytest.raises(InvalidError, match=message) as refusal:
        load(content)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the environment is always Unicode")
def test_a_value_that_the_locale_cannot_hold_is_named(tmp_path):
    (tmp_path / "env").write_bytes("PASSWORD=Köln".encode())
    command = [sys.executable, "-m", "scheduler.cli", "--env-file", tmp_path / "env", "env"]
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0"}

    done = subprocess.run(command, env=os.environ | ascii_locale, capture_output=True, text=True)

    assert done.stderr.endswith("cannot hold the value of PASSWORD; use a UTF-8 locale\n")


@given(st.dictionaries(st.sampled_from(["A", "b_2", "export"]), st.text(AWKWARD)))
def test_whatever_is_quoted_for_a_shell_is_read_back(load, variables):
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    assert load("".join(lines)) == variables


@given(st.lists(st.text(AWKWARD.replace("\n", ""), max_size=8), max_size=4))
def test_each_plain_line_is_read_as_it_would_be_alone(load, values):
    lines = [f"A{number}={value}" for number, value in enumerate(values)]
    alone = dict(load(line).popitem() for line in lines)
    assert load("\n".join(lines)) == alone
