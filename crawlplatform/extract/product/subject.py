"""Picks the page's own product from all those in its metadata."""

from urllib.parse import urljoin, urlsplit

from crawlplatform.extract.product.model import Claim
from crawlplatform.extract.product.schema import merged
from crawlplatform.extract.product.values import likeness, share_in
from crawlplatform.extract.product.view import View

LEAST_SHARE = 0.6
CLOSE_FIT = 0.8
MOST_CARDS = 200


def main_product(claims: list[Claim], view: View, *, doubtful: bool) -> Claim | None:
    """``doubtful`` is for a page that calls itself an article or a listing."""
    if named := _named_by_page(claims, view):
        return merged([claim for claim in named if _is_here(claim, view.url)] or named)
    if len(here := [claim for claim in claims if _is_here(claim, view.url)]) == 1:
        return here[0]
    if doubtful or len({claim.name for claim in claims}) != 1:
        return None
    only = merged(claims)
    return None if _is_advertised(only, view) else only


def _named_by_page(claims: list[Claim], view: View) -> list[Claim]:
    """The product that the heading or a title names, with its variants of the same name."""
    fits = {claim: fit for claim in claims if (fit := _fit(claim.name or "", view))}
    if not fits:
        return []
    best = max(fits, key=lambda each: (each.is_concrete, _is_here(each, view.url), fits[each]))
    has_rivals = len({claim.name for claim in claims}) > 1
    if fits[best] < CLOSE_FIT and not view.buy_buttons and (has_rivals or _has_card(best, view)):
        return []  # as "Oak chair" is to the category "Oak chair sale"
    return [claim for claim in fits if claim.name == best.name and claim.is_concrete] or [best]


def _fit(name: str, view: View) -> float:
    """Zero unless the heading or a title has most of the name in it."""
    titles = [view.name or "", *view.titles]
    fitting = (title for title in titles if share_in(name, title) >= LEAST_SHARE)
    return max((likeness(name, title) for title in fitting), default=0.0)


def _is_advertised(claim: Claim, view: View) -> bool:
    """On a page about something else, which links to the product's own."""
    if claim.url and view.name and _place(view.url, claim.url)[0] != _place(view.url, "")[0]:
        return share_in(view.name, claim.name or "") < LEAST_SHARE or not view.buy_buttons
    return _has_card(claim, view)


def _has_card(claim: Claim, view: View) -> bool:
    texts = map(view.layout.text_of, view.regions.listed[:MOST_CARDS])
    return any(share_in(claim.name or "", text) == 1 for text in texts)


def _is_here(claim: Claim, url: str) -> bool:
    return claim.url is not None and _place(url, claim.url) == _place(url, "")


def _place(base: str, reference: str) -> tuple[str, str]:
    """Without the host, which a shop has several names for."""
    try:
        parts = urlsplit(urljoin(base, reference[:2048]))
    except ValueError:
        return reference, ""
    return parts.path.rstrip("/"), parts.query
