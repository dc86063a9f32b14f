"""A practice cinema, whose listings are rendered by JavaScript.

Run it alone with `python -m demo.cinema`.
"""

import json
from datetime import UTC, date, datetime, timedelta

from demo.practice import HTML, PracticeSite

PORT = 8802
DAYS = 3
FILMS = (
    "The Long Queue",
    "Night of the Redirects",
    "A Quiet Retry",
    "Forbidden Path",
    "Return of the Proxy",
    "Four Hundred and Four",
)
TIMES = ("14:00", "17:15", "20:30")

SHELL = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Practice Cinema</title>
<style>body { font: 1rem system-ui; max-width: 40rem; margin: 2rem auto }</style>
<div id="app">Loading...</div><script src="/app.js"></script></html>
"""
SCRIPT = """fetch("/api/listings" + location.search).then(reply => reply.json()).then(day => {
  document.title = `${day.date} | Practice Cinema`;
  app.innerHTML = `<h1>Showing on <time>${day.date}</time></h1>` + day.showings.map(each =>
    `<article class="showing"><h2>${each.film}</h2>
     <time>${each.time}</time>, screen <span class="screen">${each.screen}</span></article>`
  ).join("") + (day.next ? `<p><a rel="next" href="/?day=${day.next}">The day after</a></p>` : "");
});
"""


def showings(day: date) -> list[dict[str, object]]:
    slots = [(screen, time) for screen in (1, 2) for time in TIMES]
    return [
        {"film": FILMS[(day.toordinal() + number) % len(FILMS)], "time": time, "screen": screen}
        for number, (screen, time) in enumerate(slots)
    ]


class Cinema(PracticeSite):
    def __init__(self, port: int = PORT) -> None:
        super().__init__(port)
        # "localhost" makes the cinema a different domain from the shop.
        self.url = self.url.replace("127.0.0.1", "localhost")

    def page(self, path: str, query: dict[str, str]) -> tuple[str, str] | None:
        match path:
            case "/":
                return HTML, SHELL
            case "/app.js":
                return "text/javascript", SCRIPT
            case "/api/listings" if query.get("day", "0") in map(str, range(DAYS)):
                ahead = int(query.get("day", "0"))
                day = datetime.now(UTC).date() + timedelta(days=ahead)
                following = ahead + 1 if ahead + 1 < DAYS else None
                listings = {"date": day.isoformat(), "showings": showings(day), "next": following}
                return "application/json", json.dumps(listings)
        return None


if __name__ == "__main__":
    Cinema().run("cinema")
