"""Where alerts go: any service that Apprise knows, or a plain URL that takes JSON."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.exceptions import HTTPError

from crawlplatform.client import root_cause
from crawlplatform.errors import describe
from crawlplatform.masking import Mask
from scheduler.policy.messages import AlertEvent, AlertMessage, compose

logger = logging.getLogger(__name__)

NO_CHANNEL = "alerts go nowhere; set CRAWL_ALERT_URLS to a URL such as discord://ID/TOKEN"
MAX_CHANNELS = 20
TIMEOUT_SECONDS = 15
SCHEME = r"[A-Za-z][A-Za-z0-9+]{0,30}(?=://)"


@dataclass(frozen=True)
class Channel:
    url: str = field(repr=False)

    @property
    def name(self) -> str:
        """A name that is safe to store and to show, unlike the URL."""
        return f"{self._scheme}-{hashlib.sha256(self.url.encode()).hexdigest()[:6]}"

    def send(self, message: AlertMessage) -> str:
        """Return why the message was not accepted, or "" if it was."""
        try:
            service = self._service()
            error = _notify(service, message) if service else self._post(message)
        except Exception as fault:  # any of Apprise's hundred plug-ins may raise anything
            error = describe(fault)
        parts = re.split(r"[/:@?&=,]", self.url.partition("://")[2])
        return Mask(each for part in parts for each in (part, unquote(part)) if len(each) > 5)(
            error
        )

    def announce(self, events: Sequence[AlertEvent], own_url: str | None, *, tries: int) -> str:
        """Send events in one message, as ``send`` does, and log the failure of a first try."""
        error = self.send(compose(events, f"{own_url}/alerts"))
        if error and not tries:
            logger.warning(
                "%s did not take an alert, which will be sent again: %s", self.name, error
            )
        return error

    def is_usable(self) -> bool:
        if self._scheme not in ("http", "https"):
            return self._service() is not None
        try:
            parts = urlsplit(self.url)
            return bool(parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", self.url))
        except ValueError:
            return False

    @property
    def _scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    def _service(self) -> Any:
        """The Apprise service for the URL, if any. It also knows the https URLs of Slack and
        others.
        """
        if self._scheme == "http":
            return None
        import apprise

        logging.getLogger(apprise.LOGGER_NAME).propagate = False  # it logs URLs
        return apprise.Apprise.instantiate(self.url)

    def _post(self, message: AlertMessage) -> str:
        login = urllib3.util.parse_url(self.url).auth
        headers = urllib3.make_headers(basic_auth=login and unquote(login))
        body = message.model_dump_json().encode()
        return post_json(self.url, body, headers, timeout=TIMEOUT_SECONDS)


def post_json(url: str, body: bytes, headers: dict[str, str], *, timeout: float) -> str:
    """Post once, without following redirects. Return why it was not accepted, or "" if it was."""
    headers = {"Content-Type": "application/json", **headers}
    try:
        with urllib3.PoolManager(retries=False, timeout=timeout) as pool:
            reply = pool.request("POST", url, body, headers=headers, preload_content=False)
            reply.close()
    except (HTTPError, ValueError) as error:
        return f"no answer ({root_cause(error)[:200]})"
    return "" if 200 <= reply.status < 300 else f"HTTP {reply.status}"


def channels_in_variable(text: str) -> list[Channel]:
    """Parse CRAWL_ALERT_URLS. A comma within a URL, as between recipients, does not end it."""
    urls = dict.fromkeys(filter(None, re.split(rf"[,\s]+(?={SCHEME})", text.strip(", \t\r\n"))))
    if len(urls) > MAX_CHANNELS:
        raise ValueError(f"it has over {MAX_CHANNELS} URLs; remove some")
    for number, url in enumerate(urls, 1):
        scheme = re.match(SCHEME, url)
        if not (scheme and Channel(url).is_usable()):
            which = f"URL {number}" + (f" ({scheme[0]}://…)" if scheme else "")
            raise ValueError(
                f"{which} is neither a whole Apprise URL, such as discord://ID/TOKEN, "
                "nor an http or https address"
            )
    return list(map(Channel, urls))


def _notify(service: Any, message: AlertMessage) -> str:
    import apprise

    # the service would refuse a long message
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    with apprise.Apprise(service).notify(
        message.text,
        message.title,
        apprise.NotifyType(message.tone),
        body_format=apprise.NotifyFormat.TEXT,
        timeout=2 * TIMEOUT_SECONDS,
    ) as result:
        if result:
            return ""
        return next((each.message[:300] for each in result.logs()), "no answer")
