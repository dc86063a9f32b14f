"""Ranks the amounts on a page by how likely each is to be the product's current price."""

import math
import re
from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.amounts import Amount
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.values import first
from crawlplatform.extract.product.view import VisiblePage

MIN_SCORE = 0.0
LABEL_DISTANCE = 28
MAX_TAX_FACTOR = Decimal("1.28")
CLAUSE_END = re.compile(r"[!|;]|\. (?=[A-Z])")


@dataclass(frozen=True)
class ShownPrices:
    ranked: list[Amount]  # best first
    best: Amount | None
    old: set[Decimal]  # struck out, or called the old price
    currency: str | None  # of the best one

    @property
    def amounts(self) -> set[Decimal]:
        return {each.money.amount for each in self.ranked} | self.old


def read_prices(view: VisiblePage) -> ShownPrices:
    scorer = _PriceScorer(view)
    main = [amount for amount in view.amounts if view.regions.is_main(amount.box)]
    old = set(filter(scorer.is_old, main))
    scores = {amount: scorer.score(amount) for amount in main if amount not in old}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    is_clear = ranked and view.heading and scores[ranked[0]] >= MIN_SCORE
    best = ranked[0] if is_clear else first(each for each in ranked if scorer.is_offered(each))
    best = best or first(each for each in ranked[:1] if scorer.is_repeated(each, ranked))
    old_amounts = {each.money.amount for each in old if not each.box.hidden}
    return ShownPrices(ranked, best, old_amounts, best.money.currency if best else None)


class _PriceScorer:
    def __init__(self, view: VisiblePage) -> None:
        self._view = view
        self._starts = [amount.start for amount in view.amounts]
        self._buttons = [button.start for button in view.buy_buttons]

    def is_old(self, amount: Amount) -> bool:
        if any(map(_is_struck, amount.box.ancestry(5))):
            return True
        has_hint = words.OLD_PRICE_HINT.search(self._hints(amount))
        if has_hint and self._reductions(amount, within=150):
            return True
        is_replaced = any(map(self._is_current, self._reductions(amount, within=20)))
        if is_replaced and not self._is_current(amount):
            return True
        return bool(words.OLD_PRICE.search(self._label(amount)))

    def is_offered(self, amount: Amount) -> bool:
        """Whether it is clearly a price and next to the buy button, wherever the heading is."""
        # Of many buttons, only the first can be the main product's.
        is_first = len(self._buttons) <= 2 or amount.start < self._buttons[0]
        return self._is_plain(amount) and is_first and self._has_button(amount)

    def is_repeated(self, amount: Amount, ranked: list[Amount]) -> bool:
        """Whether it is clearly a price, and the two best amounts on the page agree on it."""
        return self._is_plain(amount) and any(each.money == amount.money for each in ranked[1:2])

    def score(self, amount: Amount) -> float:
        """The weights are estimates, not fitted. One point equals halving the distance."""
        return self._place_score(amount) + self._markup_score(amount) + self._wording_score(amount)

    def _is_plain(self, amount: Amount) -> bool:
        is_marked = amount.labelled and self._markup_score(amount) > 0
        return is_marked and self._wording_score(amount) == 0

    def _place_score(self, amount: Amount) -> float:
        score = 3 - math.log2(1 + self._view.distance(amount.start) / 100)
        score -= 0.3 * min(self._view.levels_apart(amount.box), 6)
        return score + 1.5 * self._has_button(amount)

    def _has_button(self, amount: Amount) -> bool:
        following = bisect_left(self._buttons, amount.start - 50)
        return any(each - amount.start < 400 for each in self._buttons[following : following + 1])

    def _markup_score(self, amount: Amount) -> float:
        hints, tags = self._hints(amount), {box.tag for box in amount.box.ancestry(4)}
        return (
            2 * amount.labelled
            + 1.5 * bool(words.CURRENT_HINT.search(hints) or "ins" in tags or self._is_sale(amount))
            - 1 * bool(words.REGULAR_HINT.search(hints) or words.OLD_PRICE_HINT.search(hints))
            - 0.7 * bool(self._reductions(amount, within=12))
            - 4 * bool(words.OTHER_AMOUNT_HINT.search(hints))
            - 3 * amount.box.hidden
            - 2 * ("option" in tags)
            - 1.5 * ("a" in tags)
        )

    def _wording_score(self, amount: Amount) -> float:
        return (
            -6 * self._is_other_amount(amount)
            - 2.5 * self._is_net(amount)
            - 2.5 * self._view.in_prose(amount)
            - 2 * (amount.money.currency is None)
        )

    def _is_sale(self, amount: Amount) -> bool:
        """Whether it stands beside an old price that it undercuts."""
        others = self._neighbours(amount)
        return any(amount in self._reductions(old, within=3) and self.is_old(old) for old in others)

    def _is_current(self, amount: Amount) -> bool:
        return not amount.box.hidden and bool(words.CURRENT_HINT.search(self._hints(amount)))

    def _reductions(self, amount: Amount, *, within: int) -> list[Amount]:
        """Find lower prices nearby. They mark an old price that only a style sheet strikes out."""
        full = amount.money.amount
        return [
            other
            for other in self._neighbours(amount)
            if full / 5 < other.money.amount < full
            and other.money.currency == amount.money.currency
            and max(other.start - amount.end, amount.start - other.end) <= within
            and not self._is_other_amount(other)
            and not self._is_net(other)
        ]

    def _is_other_amount(self, amount: Amount) -> bool:
        """Whether it is postage, a saving, an instalment, a surcharge or the like."""
        layout = self._view.layout
        is_signed = layout.before(amount.start).endswith(("-", "+", "+ "))
        if is_signed and not self._follows_amount(amount):
            return True
        named = words.OTHER_AMOUNT.search(words.NOT_OTHER_AMOUNT.sub("", self._label(amount)))
        if named or words.OTHER_AMOUNT_SUFFIX.match(layout.after(amount.end)):
            return True
        # Fuel and loose food have no other price than the one per unit.
        return self._is_per_unit(amount) and not all(map(self._is_per_unit, self._nearby(amount)))

    def _is_per_unit(self, amount: Amount) -> bool:
        return bool(words.UNIT_PRICE_SUFFIX.match(self._view.layout.after(amount.end)))

    def _nearby(self, amount: Amount) -> list[Amount]:
        return [each for each in self._neighbours(amount) if abs(each.start - amount.start) < 300]

    def _is_net(self, amount: Amount) -> bool:
        """Whether it is labelled as before tax, or has a tax hint and is the lower of two."""
        after = self._view.layout.after(amount.end)[:12]
        if words.WITHOUT_TAX.search(f"{self._label(amount)} {after}"):
            return True
        has_hint = any(words.TAX_HINT.search(box.hints) for box in amount.box.ancestry(2))
        ratios = (other.money.amount / amount.money.amount for other in self._neighbours(amount))
        return has_hint and any(1 < ratio <= MAX_TAX_FACTOR for ratio in ratios)

    def _neighbours(self, amount: Amount) -> list[Amount]:
        index = bisect_left(self._starts, amount.start)
        near = self._view.amounts[max(index - 2, 0) : index + 3]
        return [each for each in near if self._view.regions.is_main(each.box)]

    def _hints(self, amount: Amount) -> str:
        """Return the hints of the small boxes that contain this amount and no other."""
        small = (box for box in amount.box.ancestry(5) if box.size < 80)
        return " | ".join(box.hints for box in small if self._amounts_in(box) <= 1)

    def _amounts_in(self, box: Box) -> int:
        return bisect_left(self._starts, box.end) - bisect_left(self._starts, box.start)

    def _previous_end(self, amount: Amount) -> int:
        index = bisect_left(self._starts, amount.start)
        return self._view.amounts[index - 1].end if index else -LABEL_DISTANCE

    def _follows_amount(self, amount: Amount) -> bool:
        return amount.start - self._previous_end(amount) <= 3

    def _label(self, amount: Amount) -> str:
        """Return the words before the amount, or the line above if that ends with a colon."""
        heading = self._view.heading
        named = heading.end if heading and heading.end <= amount.start else 0
        start = max(amount.start - LABEL_DISTANCE, self._previous_end(amount), named)
        above, _, line = self._view.layout.text[start : amount.start].rpartition("\n")
        if not line.strip() and above.rstrip().endswith(":"):
            line = above.rpartition("\n")[2]
        return CLAUSE_END.split(line)[-1]


def _is_struck(box: Box) -> bool:
    return box.tag in ("del", "s", "strike") or "line-through" in box.element.get("style", "")
