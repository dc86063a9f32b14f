"""Turns CRAWL_DATABASE_URL into a driver's arguments. The URL's options win over our defaults."""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pydantic import TypeAdapter
from sqlalchemy import URL, exc, make_url

from crawlplatform.errors import InvalidError

DRIVERS = {
    "sqlite": "sqlite+pysqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
CONNECT_SECONDS = 3
LOCK_WAIT_SECONDS = 10
# A server that loses power closes no connection, and by default a call would wait on it for hours.
DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {
    "sqlite": {"timeout": LOCK_WAIT_SECONDS},
    "postgresql": {
        "connect_timeout": CONNECT_SECONDS,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "client_encoding": "UTF8",
    },
    "mysql": {"connect_timeout": CONNECT_SECONDS, "read_timeout": 60, "write_timeout": 60},
}
MYSQL_TLS_OPTIONS = {
    *("ssl", "ssl_mode", "ssl_disabled", "ssl_ca", "ssl_capath", "ssl_cipher"),
    *("ssl_cert", "ssl_key", "ssl_key_password"),
    *("ssl_verify_cert", "ssl_verify_identity", "ssl_check_hostname"),
}
MYSQL_TLS_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")


def parse(text: str) -> tuple[URL, dict[str, Any]]:
    """Return the URL for SQLAlchemy, and more arguments for the driver's ``connect()``."""
    try:
        url = make_url(text)
        url = url.set(drivername=DRIVERS[url.get_backend_name()])
    except (exc.ArgumentError, KeyError, ValueError):
        raise InvalidError(
            "CRAWL_DATABASE_URL must look like sqlite:///crawl.db, "
            "postgresql://user:password@host/name or mysql://user:password@host/name"
        ) from None
    backend = url.get_backend_name()
    defaults = DEFAULT_OPTIONS[backend]
    arguments = {name: value for name, value in defaults.items() if name not in url.query}
    if backend == "sqlite" and _is_in_memory(url):
        raise InvalidError("CRAWL_DATABASE_URL must name a file, as sqlite:///crawl.db does")
    if backend == "mysql":
        _require_known_charset(str(url.query.get("charset") or "utf8mb4"))
        names = [name for name in url.query if name.replace("-", "_") in MYSQL_TLS_OPTIONS]
        tls = {name.replace("-", "_"): url.normalized_query[name][-1] for name in names}
        return url.difference_update_query(names), arguments | _mysql_tls(tls)
    return url, arguments


def sqlite_file(url: URL) -> Path:
    """The database's file. With ``uri=true``, its name may be written as a ``file:`` URI."""
    name = url.database or ""
    is_uri = name.startswith("file:") and "uri" in url.query
    return Path(url2pathname(urlsplit(name).path) if is_uri else name)


def _is_in_memory(url: URL) -> bool:
    is_memory_uri = "uri" in url.query and url.query.get("mode") == "memory"
    return is_memory_uri or sqlite_file(url).name in ("", ":memory:")


def _require_known_charset(name: str) -> None:
    with suppress(ImportError):  # a missing driver is reported when the engine is made
        if not import_module("pymysql.charset").charset_by_name(name):
            raise InvalidError(f"CRAWL_DATABASE_URL: there is no charset {name!r}; use utf8mb4")


def _mysql_tls(options: Mapping[str, str]) -> dict[str, Any]:
    """Build the TLS context here, because SQLAlchemy and PyMySQL together misread these options.

    They take ``ssl_disabled=false`` for true, and drop ``ssl_ca`` beside ``ssl_verify_identity``.
    """
    mode = options.get("ssl_mode", "").upper() or _implied_tls_mode(options)
    if mode not in MYSQL_TLS_MODES:
        raise InvalidError(f"CRAWL_DATABASE_URL: ssl_mode is one of {', '.join(MYSQL_TLS_MODES)}")
    if mode in ("DISABLED", "PREFERRED"):
        return {"ssl_disabled": mode == "DISABLED"}
    try:
        context = ssl.create_default_context(
            cafile=options.get("ssl_ca"), capath=options.get("ssl_capath")
        )
        if certificate := options.get("ssl_cert"):
            password = options.get("ssl_key_password", "")
            context.load_cert_chain(certificate, options.get("ssl_key"), password)
        if ciphers := options.get("ssl_cipher"):
            context.set_ciphers(ciphers)
    except OSError as error:
        raise InvalidError(
            f"CRAWL_DATABASE_URL: ssl_ca, ssl_cert, ssl_key or ssl_cipher cannot be used: {error}"
        ) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the certificates that MySQL makes fail it
    context.check_hostname = mode == "VERIFY_IDENTITY"
    context.verify_mode = ssl.CERT_NONE if mode == "REQUIRED" else ssl.CERT_REQUIRED
    return {"ssl": context}


def _implied_tls_mode(options: Mapping[str, str]) -> str:
    """Translate PyMySQL's separate switches into MySQL's one ``ssl-mode``."""

    def is_on(name: str, *, default: bool = False) -> bool:
        try:
            return TypeAdapter(bool).validate_python(options.get(name, default))
        except ValueError:
            raise InvalidError(f"CRAWL_DATABASE_URL: {name} is true or false") from None

    has_ca = "ssl_ca" in options or "ssl_capath" in options
    if is_on("ssl_disabled") or not is_on("ssl", default=True):
        return "DISABLED"
    checks_name = is_on("ssl_check_hostname", default=has_ca and "ssl_verify_cert" not in options)
    if is_on("ssl_verify_identity", default=checks_name):
        return "VERIFY_IDENTITY"
    if is_on("ssl_verify_cert", default=has_ca):
        return "VERIFY_CA"
    return "REQUIRED" if options.keys() - {"ssl_disabled"} else "PREFERRED"
