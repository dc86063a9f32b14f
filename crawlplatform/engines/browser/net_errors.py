"""Explains the codes with which Chromium reports that a page's own request has failed."""

import re

from crawlplatform.domains import host_of
from crawlplatform.download.failures import TRUNCATED_BODY
from crawlplatform.download.trust import Fault, UntrustedCertificateError
from crawlplatform.engines.browser.setup import BrowserError
from crawlplatform.masking import mask_url

CODE = re.compile(r"net::ERR_\w+")
ABORTED = "net::ERR_ABORTED"  # the page has navigated, or the platform has ended the request

CERTIFICATE_FAULTS = {
    "net::ERR_CERT_AUTHORITY_INVALID": Fault.UNKNOWN_ROOT,
    "net::ERR_CERT_COMMON_NAME_INVALID": Fault.WRONG_NAME,
    "net::ERR_CERT_DATE_INVALID": Fault.EXPIRED,
}
EXPLANATIONS = {
    "net::ERR_CONTENT_LENGTH_MISMATCH": TRUNCATED_BODY,
    "net::ERR_INCOMPLETE_CHUNKED_ENCODING": TRUNCATED_BODY,
    "net::ERR_CONTENT_DECODING_FAILED": "the body does not match its Content-Encoding",
    "net::ERR_SSL_PROTOCOL_ERROR": "the TLS connection failed",
}


def error_for(url: str, code: str) -> BrowserError:
    if fault := CERTIFICATE_FAULTS.get(code):
        return failure_at(url, f"{UntrustedCertificateError(host_of(url), fault)} ({code})")
    return failure_at(url, f"{EXPLANATIONS[code]} ({code})" if code in EXPLANATIONS else code)


def failure_at(url: str, cause: str) -> BrowserError:
    return BrowserError(f"{mask_url(url)[:200]} failed in the browser: {cause}")
