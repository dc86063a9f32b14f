"""What the attempt of a repair might report."""

from crawlplatform.repair.findings import Findings

PRICE = {"language": "css", "old": ".price", "new": ".amount", "file": "shop.py", "line": 3}
DECLINED = PRICE | {"old": ".next", "new": None}


def field(name="price", *, held_out=None, **counts):
    overall = {"compared": 72, "equal": 69} | counts
    return {"name": name, "filled": 72, "overall": overall, "held_out": held_out or {}}


def findings(*selectors, fields=None, **evidence):
    counts = {"items": 72, "good_items": 72, "paired": 72, "held_out": 0}
    counts |= {"fields": [field()] if fields is None else fields} | evidence
    return Findings(selectors=selectors or [PRICE], pages=8, evidence=counts)
