"""The shop that tests/projects/winery scrapes. Its list and its wines' pages can be redesigned."""

import random

from tests.support.sites import Reply, Site

WINES, PAGE_SIZE = 24, 8
REGIONS = ["Rioja", "Mosel", "Douro", "Barossa", "Alsace"]
GRAPES = ["Merlot", "Syrah", "Riesling", "Tempranillo", "Malbec", "Gamay"]
FOOTER = "<footer>The Winery has sold fine wines by post since the year of the comet.</footer>"
LISTS = {
    "old": ('<a class="wine" href="/wine/{0}">{1}</a>', '<li class="next">{}</li>'),
    "new": ('<h3 class="tile-title"><a href="/wine/{0}">{1}</a></h3>', '<p class="more">{}</p>'),
}
DETAILS = {
    "old": """<h1 class="wine-name">{name}</h1><img class="bottle" src="/{number}.jpg">
        <p>Price <span class="price">€{price}</span> a bottle</p><table class="facts">
        <tr><th>Region</th><td class="region">{region}</td></tr>
        <tr><th>Grapes</th><td><ul>{grapes}</ul></td></tr></table>""",
    "new": """<main><figure class="photo"><img src="/blank.gif" data-src="/{number}.jpg"></figure>
        <h1 class="css-9z8y7x">{name}</h1><section class="details"><dl><dt>Region</dt>
        <dd>{region}</dd><dt>Grapes</dt><dd><ul>{grapes}</ul></dd></dl></section>
        <p>Price <b class="amount">€{price}</b> a bottle</p>
        <aside class="related"><b class="amount-small">€{price}</b></aside></main>""",
}


class Winery(Site):
    def __init__(self):
        super().__init__()
        self.list_look = self.wine_look = "old"
        self.week, self.is_down = 0, False
        self.pages["/"] = lambda: self._reply(self._list(0))
        for page in range(1, WINES // PAGE_SIZE):
            self.pages[f"/?page={page}"] = lambda page=page: self._reply(self._list(page))
        for number in range(WINES):
            self.pages[f"/wine/{number}"] = lambda n=number: self._reply(self._wine(n))

    def wine(self, number):
        """One price in eight changes each week."""
        pick = random.Random(number)
        return {
            "name": f"Château {'ABCDEFGHIJKLMNOPQRSTUVWXYZ'[number]}{'aeiou'[number % 5]}ron",
            "price": 10.5 + number + (self.week if number % 8 == 0 else 0),
            "region": pick.choice(REGIONS),
            "grapes": pick.sample(GRAPES, 2),
            "image": f"/{number}.jpg",
        }

    def _reply(self, body):
        return Reply("<h1>Back soon</h1>" if self.is_down else body + FOOTER)

    def _list(self, page):
        link, paging = LISTS[self.list_look]
        numbers = range(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)
        following = paging.format(f'<a href="/?page={page + 1}">Next</a>')
        links = "".join(link.format(number, self.wine(number)["name"]) for number in numbers)
        return links + following * (numbers.stop < WINES)

    def _wine(self, number):
        wine = self.wine(number)
        grapes = "".join(f"<li>{each}</li>" for each in wine["grapes"])
        return DETAILS[self.wine_look].format_map(wine | {"number": number, "grapes": grapes})
