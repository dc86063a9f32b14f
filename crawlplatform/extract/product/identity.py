"""Reads the ids and options that identify a variant, in a form in which they can be compared."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from urllib.parse import parse_qsl, unquote

from crawlplatform.extract.product.model import Identity

MAX_URL_LENGTH = 2048
MAX_VALUE_LENGTH = 100
MAX_VALUES = 40
MAX_PARAMETERS = 20
MIN_ID_LENGTH = 4  # a shorter number counts only in a parameter whose name says that it is an id
VARIANT_NAME = re.compile(r"vari(ant|ation)|sku|\A(v|vid|id_product_attribute)\Z", re.I)
ID_NAME = re.compile(
    r"(\A|[\W_]|prod(uct)?|item|offer|p)id\b|\A(product|item|offer|option)\Z", re.I
)
NOT_A_CHOICE = re.compile(
    r"qty|quantity|\Autm_|clid|rating|review|sort|currency|country|lang|\A(page|p|q|ref)\Z", re.I
)
GLOBAL_ID = re.compile(r"\Agid://.*/")  # Shopify's gid://shopify/ProductVariant/22
EXTENSION = re.compile(r"\.(html?|php|aspx?|jsp)\Z")


def identity_of(
    *, ids: Iterable[str | None] = (), options: Iterable[str] = (), urls: Iterable[str] = ()
) -> Identity:
    codes = (GLOBAL_ID.sub("", each[:MAX_VALUE_LENGTH]).strip().lower() for each in ids if each)
    # Shops write the option "Navy Blue" as navy-blue in URLs and forms.
    slugs = (re.sub(r"[\W_]+", "-", each[:MAX_VALUE_LENGTH].lower()).strip("-") for each in options)
    identity = Identity(_set(codes), _set(slugs))
    for url in islice(urls, 2):
        identity |= _identity_in_url(url[:MAX_URL_LENGTH])
    return identity


def identity_of_parameter(name: str, value: str) -> Identity:
    """Read one parameter of a URL, or one field of a form."""
    if not value or NOT_A_CHOICE.search(name := name[:MAX_VALUE_LENGTH]):
        return Identity()
    is_id = VARIANT_NAME.search(name) or ID_NAME.search(name)
    is_code = len(value) >= MIN_ID_LENGTH or not value.isdigit()
    ids = [f"{name}={value}", value if is_id or is_code else None]
    return identity_of(ids=ids, options=[value])


def variant_parameters(identity: Identity) -> dict[str, str]:
    """Return the parameters that name a variant, such as {"variant": "22"}."""
    pairs = (each.partition("=") for each in identity.ids if "=" in each)
    return {name: value for name, _, value in pairs if VARIANT_NAME.search(name) and name != "v"}


def options_in(title: str) -> list[str]:
    """Split a title such as "Shirt - Red / XL"."""
    return re.split(r" [-/|\u2013\u2014] |, | \(", title[: 3 * MAX_VALUE_LENGTH])


def ids_in_path(url: str) -> frozenset[str]:
    """Return the path's segments, their words, and endings such as k-17 in /kettle-k-17.html."""
    segments = _segments(url[:MAX_URL_LENGTH])[-4:]
    words = [word for each in segments for word in re.split(r"[\W_]+", each)[-MAX_VALUES:]]
    starts = [gap.end() for gap in re.finditer("[-_]", segments[-1])][-5:] if segments else []
    endings = [segments[-1][start:] for start in starts]
    parts = (each for each in (*words, *endings) if len(each) >= MIN_ID_LENGTH)
    return frozenset((*segments[-1:], *filter(re.compile(r"\d").search, parts)))


@lru_cache(maxsize=64)  # a product's offers often have the same URL
def _identity_in_url(url: str) -> Identity:
    rest, _, fragment = url.partition("#")
    plain_fragment = None if "=" in fragment else fragment
    identity = identity_of(ids=[*_segments(rest)[-1:], plain_fragment])
    for name, value in parse_qsl(f"{rest.partition('?')[2]}&{fragment}")[:MAX_PARAMETERS]:
        identity |= identity_of_parameter(name, value)
    return identity


def _segments(url: str) -> list[str]:
    path = re.sub(r"\A(\w+:)?//[^/]*", "", re.split("[?#]", url)[0])
    return [EXTENSION.sub("", each) for each in unquote(path).lower().split("/") if each]


def _set(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(islice(filter(None, texts), MAX_VALUES))
