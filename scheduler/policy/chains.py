"""The rule for schedules that run ``after`` one another."""

from collections.abc import Mapping

from crawlplatform.errors import InvalidError


def check_chains(follows: Mapping[str, str | None]) -> None:
    """Check that each ``after`` leads to a timed schedule. ``follows`` has each one's ``after``."""
    checked: set[str] = set()
    for first in follows:
        chain, name = {first: None}, first  # a dict is a set that keeps its order
        while name not in checked and (followed := follows[name]):
            if followed not in follows:
                raise InvalidError(f"after: {name} would follow {followed}, which would not exist")
            if followed in chain:
                raise InvalidError(f"after: {' after '.join([*chain, followed])} is a circle")
            chain[name := followed] = None
        checked.update(chain)
