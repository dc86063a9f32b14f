"""Parses proxy lists in providers' formats. Errors never quote a line: it may have a password."""

import re
from typing import Any
from urllib.parse import unquote

from crawlplatform.domains import normalize_host
from crawlplatform.errors import InvalidError, TooLargeError
from crawlplatform.rules.proxy import MAX_PROXIES, Proxy, Scheme
from crawlplatform.rules.proxy_tier import Tier
from crawlplatform.rules.rates import interval_of
from crawlplatform.text_files import numbered_lines, text_or_file

MAX_LINE_LENGTH = 1000
MAX_ERRORS = 5
MAX_LABEL_LENGTH = 40
MAX_SOCKS_BYTES = 255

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
# A SOCKS5 proxy always resolves names itself, which curl writes as socks5h.
SCHEMES = {scheme.value: scheme for scheme in Scheme} | {"socks5h": Scheme.SOCKS5}
FORMAT_HINT = "write host:port, host:port:user:password or user:password@host:port"


def parse_proxies(text: str, **defaults: Any) -> list[Proxy]:
    """``defaults`` are the ``tier`` and ``rate`` of lines that do not set their own.

    Each proxy's ``model_fields_set`` tells which of its options were given.
    """
    found, errors = {}, []
    for number, line in numbered_lines(text):
        try:
            proxy = _parse_line(line, defaults)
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


def _parse_line(line: str, defaults: dict[str, Any]) -> Proxy:
    if len(line) > MAX_LINE_LENGTH or not "".join(line.split()).isprintable():
        raise ValueError(f"it is over {MAX_LINE_LENGTH:,} characters, or is not text")
    if line[0] == line[-1] == '"':  # a spreadsheet quotes the line
        line = line[1:-1].replace('""', '"')
    entry, *options = line.split() or [""]
    scheme, host, port, login = _split(entry)
    if scheme == Scheme.SOCKS5 and max(map(len, login.encode().split(b":", 1))) > MAX_SOCKS_BYTES:
        raise ValueError(
            f"its user name or password is over {MAX_SOCKS_BYTES} bytes, SOCKS5's limit"
        )
    given = defaults | dict(map(_parse_option, options))
    return Proxy(scheme=scheme, host=host, port=port, login=login, **given)


def _parse_option(option: str) -> tuple[str, Any]:
    match option.partition("="):
        case "tier", "=", name if name in list(Tier):
            return "tier", Tier(name)
        case "rate", "=", "none":
            return "rate", None
        case "rate", "=", rate:
            interval_of(rate)
            return "rate", rate
        case "label", "=", label if len(label) <= MAX_LABEL_LENGTH:
            return "label", label
    raise ValueError(
        "after a space, only tier=datacenter, tier=residential, rate=5/s or a label=NAME of up to "
        f"{MAX_LABEL_LENGTH} characters may follow"
    )


def _split(entry: str) -> tuple[Scheme, str, int, str]:
    scheme = SCHEME.match(entry)
    name = scheme[1].lower() if scheme else "http"
    if name not in SCHEMES:
        raise ValueError(f"the scheme {name} cannot be used; use http, https or socks5")
    entry = entry[scheme.end() :] if scheme else entry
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
    login = login if ":" in login or not login else f"{login}:"
    return SCHEMES[name], host, int(found["port"]), login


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
