"""Sets a proxy and headers on a request only for as long as it is being sent.

No spider, queue or log may see a proxy's login, and a redirect must not carry one domain's headers
to another. The earlier values are kept in the request's meta, so that a copy can be restored too.
"""

from collections.abc import Mapping

from scrapy import Request

from crawlplatform.meta import OVERRIDES
from crawlplatform.rules.proxy import Proxy


def set_headers(request: Request, headers: Mapping[str, str]) -> None:
    earlier = request.meta.setdefault(OVERRIDES, {}).setdefault("headers", {})
    earlier.update({name: request.headers.getlist(name) for name in headers})
    request.headers.update(headers)


def set_proxy(request: Request, proxy: Proxy) -> None:
    request.meta.setdefault(OVERRIDES, {})["proxy"] = True
    request.meta["proxy"] = f"http://{proxy.address}"
    request.headers.pop("Proxy-Authorization", None)  # from the environment's http_proxy
    if proxy.login:
        request.headers["Proxy-Authorization"] = proxy.authorization


def restore(request: Request) -> None:
    overrides = request.meta.pop(OVERRIDES, {})
    if "proxy" in overrides:
        request.meta.pop("proxy", None)
        request.headers.pop("Proxy-Authorization", None)
    for name, values in overrides.get("headers", {}).items():
        request.headers.pop(name, None)
        if values:
            request.headers.setlist(name, values)
