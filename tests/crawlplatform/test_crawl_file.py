import pytest

from crawlplatform.crawl_file import read_crawl_file
from crawlplatform.errors import InvalidError

TEXT = '[schedules.cafe]\nspider = "shop"\nargs = { search = "crème" }\n'


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "crawl.toml").write_bytes(data)
        return read_crawl_file(tmp_path / "crawl.toml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_file_reads_the_same_however_it_was_saved(read, encoding, newline):
    contents = read(TEXT.replace("\n", newline).encode(encoding))

    assert contents == {"schedules": {"cafe": {"spider": "shop", "args": {"search": "crème"}}}}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (TEXT.encode("cp1252"), "line 3 is not UTF-8"),
        (TEXT.replace('"shop"', "“shop”").encode(), "line 2 has a curly quote"),
        (b"[schedules.a]\ncron = 0 * * * *", "not valid TOML.*line 2"),
        (b"[domains.example.com]\nrate = '1/s'", "put the domain in quotes"),
        (b"[[schedules]]\nname = 'a'", r"\[schedules.NAME\]"),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_why(read, data, words):
    with pytest.raises(InvalidError, match=words):
        read(data)
