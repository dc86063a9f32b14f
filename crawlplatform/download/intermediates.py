"""Fetches the intermediate certificates that a site leaves out of its chain, as browsers do.

A certificate says where its issuer's can be fetched, in the extension Authority Information Access.
Nothing that is fetched is used unless it leads to a root that is already trusted.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from cryptography import x509
from scrapy import Request

from crawlplatform.download.transfer import Download
from crawlplatform.download.trust import Chain, Fault, Trust, TrustStore, UntrustedCertificateError
from crawlplatform.errors import describe
from crawlplatform.http1.head import REDIRECTS
from crawlplatform.masking import mask_url
from crawlplatform.waits import FifoLock

logger = logging.getLogger(__name__)

MAX_FETCHES = 4  # for one chain
MAX_REDIRECTS = 3
MAX_BYTES = 256 * 1024
MAX_CERTIFICATES = 32  # in one file
FETCH_SECONDS = 10  # for one file, with its redirects
KEEP_SECONDS = 86400
KEEP_FAILURE_SECONDS = 60
MAX_KEPT_FILES = 1000

# A site may also send an outdated intermediate, where the authority has a current one.
CURABLE = (Fault.NO_ISSUER, Fault.NO_LOCAL_ISSUER, Fault.UNKNOWN_ROOT, Fault.EXPIRED)


@dataclass
class IssuerFile:
    lock: FifoLock = field(default_factory=FifoLock)
    certificates: Chain = ()
    failure: str = ""
    fresh_until: float = 0


class Intermediates:
    def __init__(self, store: TrustStore, download: Download) -> None:
        """``download`` must apply the address guard, since the site chooses the URLs."""
        self._store, self._download = store, download
        self._files: dict[str, IssuerFile] = defaultdict(IssuerFile)

    async def complete(self, refusal: UntrustedCertificateError, page: Request) -> None:
        """Add what the refused chain lacks to the store, or raise why it is still not trusted."""
        trust = self._store.trust_for(refusal.host)
        if refusal.code not in CURABLE or trust.allows_partial_chain:
            raise refusal
        known, tried, code, failure = list(refusal.chain), set[str](), refusal.code, ""
        while len(tried) < MAX_FETCHES and (url := _next_url(known, tried)):
            tried.add(url)
            file = await self._file_at(url, page)
            known, failure = [*file.certificates, *known], failure or file.failure
            try:
                return self._remember_path(trust, refusal.chain[0], known)
            except UntrustedCertificateError as error:
                code = error.code
        is_relevant = failure and code != Fault.EXPIRED
        note = f". Its issuer's certificate could not be fetched: {failure}" if is_relevant else ""
        raise UntrustedCertificateError(trust.host, code, note=note)

    def _remember_path(self, trust: Trust, leaf: x509.Certificate, candidates: Chain) -> None:
        path = trust.find_intermediates(leaf, candidates)
        self._store.remember(self._store.trust_for(trust.host), path)
        logger.debug("Completed the certificate chain of %s", trust.host)

    async def _file_at(self, url: str, page: Request) -> IssuerFile:
        if len(self._files) >= MAX_KEPT_FILES:
            self._files.clear()
        file = self._files[url]
        async with file.lock.hold():
            if time.monotonic() >= file.fresh_until:
                try:
                    file.certificates, file.failure = _parse(await self._fetch(url, page)), ""
                except Exception as error:
                    cause = str(error) if isinstance(error, ValueError) else describe(error)
                    file.certificates, file.failure = (), f"{cause} ({mask_url(url)[:100]})"
                seconds = KEEP_FAILURE_SECONDS if file.failure else KEEP_SECONDS
                file.fresh_until = time.monotonic() + seconds
        return file

    async def _fetch(self, url: str, page: Request) -> bytes:
        deadline = time.monotonic() + FETCH_SECONDS
        for _ in range(MAX_REDIRECTS + 1):
            if not url.startswith(("http://", "https://")):
                raise ValueError("it redirects to a URL that is not on the web")
            seconds = max(round(deadline - time.monotonic(), 1), 0.1)
            response = await self._download(_request(url, page, seconds))
            if response.status == 200:
                return response.body
            if not (response.status in REDIRECTS and (to := response.headers.get("Location"))):
                raise ValueError(f"HTTP {response.status}")
            url = response.urljoin(to.decode("latin-1"))
        raise ValueError("it redirects too often")


def _next_url(certificates: Chain, tried: set[str]) -> str | None:
    urls = chain.from_iterable(map(_issuer_urls, certificates))
    return next((url for url in urls if url not in tried), None)


def _issuer_urls(certificate: x509.Certificate) -> list[str]:
    try:
        access = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
    except Exception:  # the extension is missing, or any of them is malformed
        return []
    return [
        each.access_location.value
        for each in access.value
        if each.access_method == x509.OID_CA_ISSUERS
        and isinstance(each.access_location, x509.UniformResourceIdentifier)
        and each.access_location.value.startswith(("http://", "https://"))
    ]


def _request(url: str, page: Request, seconds: float) -> Request:
    """It takes the page's route. An unverified site chose the URL, so it gets no other header."""
    meta = {key: page.meta[key] for key in ("proxy", "bindaddress") if page.meta.get(key)}
    names = ("User-Agent", "Proxy-Authorization") if "proxy" in meta else ("User-Agent",)
    headers = {name: page.headers.getlist(name) for name in names if name in page.headers}
    limits = {"download_timeout": seconds, "download_maxsize": MAX_BYTES}
    return Request(url, headers=headers, meta=meta | limits)


def _parse(data: bytes) -> Chain:
    from cryptography.hazmat.primitives.serialization import pkcs7  # slow to import

    loaders: list[Callable[[bytes], Chain]] = [
        lambda der: [x509.load_der_x509_certificate(der)],
        x509.load_pem_x509_certificates,
        pkcs7.load_der_pkcs7_certificates,
        pkcs7.load_pem_pkcs7_certificates,
    ]
    for load in loaders:
        with suppress(ValueError):
            return load(data)[:MAX_CERTIFICATES]
    raise ValueError("the file is not a certificate")
