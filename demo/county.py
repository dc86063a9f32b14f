"""A practice county assessor's site, with slow and uneven response times like a real one.

Run it alone with `python -m demo.county`.
"""

import random
import re
import time

from demo.practice import HTML, PracticeSite

PORT = 8803
STREETS = ("Mill Road", "Orchard Lane", "County Route 9", "Quarry Street")
YEARS = (2024, 2025, 2026)


def exists(parcel_id: str) -> bool:
    """Ids run from 00-0001 to 99-9999. Every thirteenth is missing, like a merged parcel."""
    return bool(re.fullmatch(r"\d\d-\d{4}", parcel_id, re.ASCII)) and int(parcel_id[3:]) % 13 != 0


class County(PracticeSite):
    def __init__(self, port: int = PORT, slowness: float = 1.0) -> None:
        super().__init__(port)
        self.slowness = slowness

    def page(self, path: str, query: dict[str, str]) -> tuple[str, str] | None:
        if not exists(parcel_id := query.get("id", "")):
            return None
        # Most answers take a fifth of a second, and one in twenty over a second.
        time.sleep(self.slowness * min(random.lognormvariate(-1.6, 1), 8))
        facts = random.Random(parcel_id)
        if path == "/parcel":
            return HTML, (
                f"<!doctype html><title>Parcel {parcel_id} | Practice County</title>"
                f'<p class="address">{facts.randint(1, 999)} {facts.choice(STREETS)}</p>'
                f'<p><span class="acres">{facts.uniform(0.1, 40):.2f}</span> acres</p>'
                f'<a class="taxes" href="/taxes?id={parcel_id}">Taxes</a>'
            )
        rows = (f"<tr><td>{year}<td>{facts.uniform(300, 9000):.2f}" for year in YEARS)
        return (
            (HTML, f"<!doctype html><table>{''.join(rows)}</table>") if path == "/taxes" else None
        )


if __name__ == "__main__":
    County().run("county")
