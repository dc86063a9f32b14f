"""Parses proxy lists in providers' formats. Errors never quote a line: it may have a password."""

import re
from urllib.parse import unquote

from crawlplatform.domains import normalize_host
from crawlplatform.errors import InvalidError, TooLargeError
from crawlplatform.rules.proxy import MAX_PROXIES, Proxy, Tier
from crawlplatform.rules.rates import interval_of
from crawlplatform.text_files import numbered_lines, text_or_file

MAX_LINE_LENGTH = 1000
MAX_ERRORS = 5

ADDRESS = r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>[0-9]{1,5})"
LOGIN = r"(?P<login>[^:]+:.*)"
FORMATS = [
    re.compile(pattern)
    for pattern in (
        rf"{ADDRESS}/?",
        rf"{ADDRESS}[:@]{LOGIN}",
        rf"{LOGIN}@{ADDRESS}/?",
        rf"(?P<login>[^:@]+)@{ADDRESS}/?",
        rf"{LOGIN}:{ADDRESS}",
    )
]
REAL_HOST = re.compile(r"localhost|\[.*|(\d+\.){3}\d+|.+\.[A-Za-z]{2,}")
SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9]{1,9})://")
FORMAT_HINT = "write host:port, host:port:user:password or user:password@host:port"


def parse_proxies(
    text: str, *, tier: Tier = Tier.DATACENTER, rate: str | None = None
) -> list[Proxy]:
    """``tier`` and ``rate`` are the defaults for lines that do not set their own."""
    found, errors = {}, []
    for number, line in numbered_lines(text):
        try:
            proxy = _parse_line(line, tier, rate)
            found[proxy.id] = proxy
        except ValueError as error:
            errors.append(f"line {number}: {error}")
        if len(found) > MAX_PROXIES:
            raise TooLargeError(f"there are over {MAX_PROXIES:,} proxies; use fewer")
        if len(errors) == MAX_ERRORS:
            break
    if errors:
        raise InvalidError(". ".join(errors))
    return list(found.values())


def proxies_in_variable(value: str) -> list[Proxy]:
    """Parse CRAWL_PROXIES: a file's path, or proxies separated by newlines or commas."""
    try:
        text = text_or_file(value)
        return parse_proxies(text if text != value or "\n" in text else text.replace(",", "\n"))
    except (InvalidError, TooLargeError) as error:
        raise InvalidError(f"CRAWL_PROXIES: {error}") from None


def _parse_line(line: str, tier: Tier, rate: str | None) -> Proxy:
    if len(line) > MAX_LINE_LENGTH or not "".join(line.split()).isprintable():
        raise ValueError(f"it is over {MAX_LINE_LENGTH:,} characters, or is not text")
    if line[0] == line[-1] == '"':  # a spreadsheet quotes the line
        line = line[1:-1].replace('""', '"')
    entry, *options = line.split() or [""]
    for option in options:
        match option.partition("="):
            case "tier", "=", name if name in list(Tier):
                tier = Tier(name)
            case "rate", "=", rate:
                interval_of(rate)
            case _:
                raise ValueError(
                    "after a space, only tier=datacenter, tier=residential or rate=5/s may follow"
                )
    host, port, login = _split(entry)
    return Proxy(host=host, port=port, login=login, tier=tier, rate=rate)


def _split(entry: str) -> tuple[str, int, str]:
    if scheme := SCHEME.match(entry):
        if scheme[1].lower() != "http":
            raise ValueError(
                f"the scheme {scheme[1].lower()} cannot be used; "
                "take the provider's http:// address, which carries HTTPS too"
            )
        entry = entry[scheme.end() :]
    found = _best_match(entry, is_url=bool(scheme))
    login = found.groupdict().get("login", "")
    if scheme and found.start("host"):  # only a URL has percent escapes
        login = unquote(login)
    if not 0 < int(found["port"]) < 2**16:
        raise ValueError("its port is not from 1 to 65535")
    try:
        host = normalize_host(found["host"])
    except ValueError:
        raise ValueError(f"its host is not a name or an address; {FORMAT_HINT}") from None
    return host, int(found["port"]), login if ":" in login or not login else f"{login}:"


def _best_match(entry: str, *, is_url: bool) -> re.Match[str]:
    matches = [found for pattern in FORMATS if (found := pattern.fullmatch(entry))]
    if not matches:
        raise ValueError(f"it is not a proxy; {FORMAT_HINT}")
    # In "user:1234:..." the first two parts also look like an address, but not like a real one.
    real = [found for found in matches if REAL_HOST.fullmatch(found["host"])] or matches
    after_login = [found for found in real if entry[: found.start("host")].endswith("@")]
    if is_url and after_login:
        return after_login[0]
    if len({found["host"] for found in real}) > 1:
        raise ValueError("it can be read in two ways; write http://user:password@host:port")
    return real[0]
