"""Encodes requests as JSON for the frontier. Pickle would run any code that is put in Redis."""

import base64
import dataclasses
import json
import secrets
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from itemadapter import ItemAdapter, is_item
from scrapy import Request, Spider
from scrapy.utils.misc import load_object
from scrapy.utils.request import request_from_dict
from scrapy_playwright.page import PageMethod

from crawlplatform.cluster.frontier import FrontierEntry
from crawlplatform.context import CrawlContext
from crawlplatform.errors import InvalidError
from crawlplatform.ids import short_id
from crawlplatform.meta import CRAWL_DELAY, REQUEST_STATE, SCREENSHOT_LINK
from crawlplatform.workers.leased_request import LeasedRequest, budget_of

TAG = "$"
DEFAULTS = {"method": "GET", "encoding": "utf-8", "priority": 0, "dont_filter": False}
# These describe the parent's download. A spider that passes on its whole meta would copy them.
LOCAL_META = ("download_latency", CRAWL_DELAY, REQUEST_STATE, SCREENSHOT_LINK)

WRITERS: dict[type, Callable[[Any], Any]] = {
    bytes: lambda value: base64.b64encode(value).decode(),
    Decimal: str,
    datetime: datetime.isoformat,
    date: date.isoformat,
    tuple: lambda value: [_pack(each) for each in value],
    set: lambda value: [_pack(each) for each in value],
    dict: lambda value: [[_pack(key), _pack(each)] for key, each in value.items()],
    PageMethod: lambda value: _pack([value.method, list(value.args), value.kwargs]),
}
READERS: dict[str, Callable[[Any], Any]] = {
    "bytes": base64.b64decode,
    "Decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "PageMethod": lambda value: PageMethod(value[0], *value[1], **value[2]),
    "item": lambda value: _item(*value),
}


def entry_for(
    request: Request, parent: LeasedRequest | None, context: CrawlContext
) -> FrontierEntry:
    """Raise InvalidError if another process could not rebuild the request."""
    crawler = context.crawler
    assert crawler.spider is not None
    fingerprint = crawler.request_fingerprinter.fingerprint(request)
    budget, maximum = budget_of(request, crawler.settings)
    if not request.dont_filter:
        id_ = short_id(fingerprint, budget)
    else:
        id_ = parent.id_for_repeat(fingerprint) if parent else secrets.token_hex(12)
    domain = context.domain_for(request.url).replace(" ", "")
    payload = encode_request(request, crawler.spider)
    return FrontierEntry(id_, domain, request.priority, payload, budget, maximum)


def encode_request(request: Request, spider: Spider) -> str:
    fields = {name: getattr(request, name) for name in request.attributes}
    fields["callback"] = method_name(request.callback, spider, "callback")
    fields["errback"] = method_name(request.errback, spider, "errback")
    fields["meta"] = {key: each for key, each in request.meta.items() if key not in LOCAL_META}
    fields["headers"] = {
        name.decode("latin-1"): [_text_if_ascii(each) for each in values]
        for name, values in request.headers.items()
    }
    if type(request) is not Request:
        fields["_class"] = _path(type(request))
    packed = {}
    for name, value in fields.items():
        try:
            if value and value != DEFAULTS.get(name):
                packed[name] = _pack(value)
        except (TypeError, RecursionError) as error:
            raise InvalidError(f"its {name} cannot go to another process: {error}") from None
    return json.dumps(packed, separators=(",", ":"))


def decode_request(payload: str, spider: Spider) -> Request:
    return request_from_dict(json.loads(payload, object_hook=_unpack), spider=spider)


def method_name(function: Any, spider: Spider, role: str) -> str | None:
    if function is None:
        return None
    name: str = getattr(function, "__name__", "")
    if getattr(spider, name, None) == function:
        return name
    aliases = (each for each in dir(type(spider)) if getattr(spider, each, None) == function)
    if alias := next(aliases, None):
        return alias
    raise InvalidError(f"its {role}, {name or type(function).__name__}, is not a spider's method")


def _pack(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    if isinstance(value, str) and not isinstance(value, Enum):  # such as lxml's, in a link's text
        return str(value)
    if kind is list:
        return [_pack(each) for each in value]
    if kind is dict and TAG not in value and all(type(key) is str for key in value):
        return {key: _pack(each) for key, each in value.items()}
    if kind in WRITERS:
        return {TAG: [kind.__name__, WRITERS[kind](value)]}
    if is_item(value) and not isinstance(value, dict):
        return {TAG: ["item", [_path(kind), _pack(dict(ItemAdapter(value)))]]}
    raise TypeError(f"it holds a {kind.__name__}")


def _unpack(value: dict[str, Any]) -> Any:
    return READERS[value[TAG][0]](value[TAG][1]) if TAG in value else value


def _item(path: str, fields: dict[str, Any]) -> Any:
    cls = load_object(path)
    if not (isinstance(cls, type) and ItemAdapter.is_item_class(cls)):
        raise TypeError(f"{path} is not a class of items")
    if not dataclasses.is_dataclass(cls):
        return cls(**fields)
    late = {
        field.name: fields.pop(field.name) for field in dataclasses.fields(cls) if not field.init
    }
    item = cls(**fields)
    ItemAdapter(item).update(late)
    return item


def _path(cls: type) -> str:
    if "." in cls.__qualname__:
        raise InvalidError(f"it needs {cls.__qualname__}, which is not at the top of a module")
    return f"{cls.__module__}.{cls.__name__}"


def _text_if_ascii(value: bytes) -> str | bytes:
    return value.decode() if value.isascii() else value
