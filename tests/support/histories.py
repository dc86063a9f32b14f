"""Simulated shops over time, healthy and broken, and a schedule in memory that judges their runs.

A history is a function of a random generator and a size. It yields the items of each hourly run.
"""

import math
import time
from bisect import bisect_left
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

from scheduler.policy import checks
from scheduler.policy.declines import LOOK_BACK, RUNS_PER_LEVEL
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.run_samples import RunSample
from scheduler.policy.specs import JobSpec

PLAIN = JobSpec(spider="shop")
START = datetime(2027, 1, 4, tzinfo=UTC)  # a Monday
BRANDS = ["Acme", "Borel", "Corda", "Dunn", "Elka", "Faro", "Gilt", "Hove", "Ilex", "Juno"]
THINGS = ["kettle", "lamp", "desk", "mug", "rug", "fan", "chair", "clock", "vase", "pan"]


def profile(items, spec=PLAIN, *, of=None, sign=1, clock=time.thread_time):
    return (of or FillRates()).with_items(items, spec, summarize=True, clock=clock, sign=sign)


class Schedule:
    """Chooses the earlier runs as ``store.results.earlier_runs`` does."""

    def __init__(self, every=timedelta(hours=1), spec=PLAIN):
        self.every, self.spec = every, spec
        self.runs, self.good, self.accepted_at = [], [], START

    def run(self, items):
        """Return what is unusual about the next run."""
        return self.judge(profile(items, self.spec))

    def judge(self, fill_rates):
        run = RunSample(fill_rates, 1, True, START + len(self.runs) * self.every)
        recent = self.good[-checks.RECENT_RUNS :][::-1]
        older = self._older(run.as_of) if checks.needs_older_runs(self.spec, run, recent) else []
        problems = checks.unusual(self.spec, run, recent, older)
        self.runs.append(replace(run, is_standard=not problems))
        self.good += [] if problems else [run]
        return problems

    def accept(self):
        self.runs[-1] = last = replace(self.runs[-1], is_standard=True)
        self.good, self.accepted_at = [last], last.as_of

    def _older(self, now):
        firsts = (bisect_left(self.runs, now - age, key=lambda r: r.as_of) for age in LOOK_BACK)
        found = (run for first in firsts for run in self.runs[first : first + RUNS_PER_LEVEL])
        return [
            replace(run, is_standard=run.is_standard and run.as_of >= self.accepted_at)
            for run in found
        ]


def product(chance):
    number = chance.randrange(10**6)
    return {
        "sku": f"P{number:06}",
        "url": f"https://shop.example/products/{number}",
        "name": f"{chance.choice(BRANDS)} {chance.choice(THINGS)} {number % 1000}",
        "brand": chance.choice(BRANDS),
        "price": math.ceil(chance.lognormvariate(3.5, 1.1)) - 0.01,
        "currency": "EUR",
        "availability": chance.choices(["InStock", "OutOfStock", "PreOrder"], [7, 2, 1])[0],
        "stock": int(chance.expovariate(1 / 30)),
        "rating": round(chance.uniform(3, 5), 1) if chance.random() < 0.75 else None,
        "shipping": chance.choice(["2.99", "3.49", "4.99", "5.49", "6.99", "9.99"]),
    }


def steady(chance, size):
    """Each hour, 2% of the prices move by up to a fifth, and 0.5% of the products are replaced."""
    products = [product(chance) for _ in range(size)]
    while True:
        for index, each in enumerate(products):
            if (draw := chance.random()) < 0.005:
                products[index] = product(chance)
            elif draw < 0.025:
                products[index] = _priced(each, chance.uniform(0.8, 1.2))
        yield list(products)


def sitewide_sales(chance, size):
    """From 10% to 90% off everything, for an hour to four days, with free shipping."""
    shop = steady(chance, size)
    while True:
        for _ in range(chance.randint(3, 40)):
            yield [each | {"discount": chance.randrange(8)} for each in next(shop)]
        off = chance.choice([10, 20, 30, 50, 70, 80, 90])
        for _ in range(chance.choice([1, 6, 24, 96])):
            terms = {"discount": off, "shipping": "Free", "badge": "Sale"}
            yield [
                _priced(each, 1 - off / 100) | terms | {"was_price": each["price"]}
                for each in next(shop)
            ]


def clearances(chance, size):
    """Every two days, some brands get 20% to 95% off, and over a day a third of those sell out."""
    for hour, products in enumerate(steady(chance, size)):
        if hour % 48 == 0:
            cuts = {brand: chance.uniform(0.05, 0.8) for brand in chance.sample(BRANDS, 6)}
        sold = max(hour % 48 - 24, 0) / 72
        yield [
            _priced(each, cuts.get(each["brand"], 1) if sold else 1)
            for each in products
            if each["brand"] not in cuts or int(each["sku"][1:]) / 10**6 >= sold
        ] or products


def new_listings(chance, size):
    """Every run has other items, and up to a third more or fewer."""
    while True:
        yield [product(chance) for _ in range(max(round(size * chance.uniform(0.67, 1.33)), 1))]


def smaller_at_night(chance, size):
    """The number of items falls to half every night. The schedule starts at any hour."""
    return _cycle(chance, size, 24)


def smaller_at_weekends(chance, size):
    return _cycle(chance, size, 168)


def _cycle(chance, size, hours):
    for hour, products in enumerate(steady(chance, size), chance.randrange(hours)):
        yield products[: math.ceil(size * (0.75 + 0.25 * math.cos(math.tau * hour / hours)))]


def _priced(item, factor):
    return item | {"price": max(round(item["price"] * factor, 2), 0.01)}


def _setting(name, change):
    return lambda items, chance: [each | {name: change(each[name], chance)} for each in items]


def slow_loss_of_items(rate):
    def history(chance, size):
        for hour, items in zip(count(), steady(chance, size)):
            yield items[: math.ceil(size * (1 - rate) ** max(hour - 40, 0))]

    return history


def slow_loss_of_prices(rate):
    def history(chance, size):
        for hour, items in zip(count(), steady(chance, size)):
            kept = math.ceil(size * (1 - rate) ** max(hour - 40, 0))
            yield items[:kept] + [each | {"price": None} for each in items[kept:]]

    return history


HEALTHY = [steady, sitewide_sales, clearances, new_listings]
CYCLES = [smaller_at_night, smaller_at_weekends]
# Each is a function of a run's items and a random generator.
FAULTS = {
    "every price is 0": _setting("price", lambda *_: 0.0),
    "70% of prices are 0": _setting("price", lambda was, chance: was * (chance.random() > 0.7)),
    "every price is 4.99": _setting("price", lambda *_: 4.99),
    "95% of names are alike": _setting(
        "name", lambda was, chance: "Accept cookies" if chance.random() < 0.95 else was
    ),
    "prices become words": _setting("price", lambda *_: "Add to cart"),
    "prices become text": _setting("price", lambda was, _: f"${was}"),
    "names become lists": _setting("name", lambda was, _: [was]),
    "prices times 100": _setting("price", lambda was, _: round(was * 100)),
    "prices over 100": _setting("price", lambda was, _: was / 100),
    "prices times 10": _setting("price", lambda was, _: was * 10),
    "stock times 1,000": _setting("stock", lambda was, _: was * 1000),
}
