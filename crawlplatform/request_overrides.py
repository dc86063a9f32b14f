"""Sets a proxy and headers on a request only for as long as it is being sent.

A retry or a child request must not inherit a proxy, and a redirect must not carry one domain's
headers to another. The earlier values are kept in the meta, so that a copy can be restored too.
"""

from collections.abc import Mapping

from scrapy import Request

from crawlplatform.meta import OVERRIDES


def set_headers(request: Request, headers: Mapping[str, str]) -> None:
    earlier = request.meta.setdefault(OVERRIDES, {}).setdefault("headers", {})
    earlier.update({name: request.headers.getlist(name) for name in headers})
    request.headers.update(headers)


def set_proxy(request: Request, url: str, authorization: str = "") -> None:
    request.meta.setdefault(OVERRIDES, {})["proxy"] = True
    request.meta["proxy"] = url
    request.headers.pop("Proxy-Authorization", None)  # from the environment's http_proxy
    if authorization:
        request.headers["Proxy-Authorization"] = authorization


def restore(request: Request) -> None:
    overrides = request.meta.pop(OVERRIDES, {})
    if "proxy" in overrides:
        request.meta.pop("proxy", None)
        request.headers.pop("Proxy-Authorization", None)
    for name, values in overrides.get("headers", {}).items():
        request.headers.pop(name, None)
        if values:
            request.headers.setlist(name, values)
