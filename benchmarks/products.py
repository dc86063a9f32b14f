"""Scores product extraction on labelled pages: python -m benchmarks.products FOLDER

The folder is laid out as Zyte's product-extraction-benchmark is: a UTF-8 ID.html.gz for each page,
and ground-truth.json, which gives for each id the page's url and the right values of each field.
"""

import argparse
import gzip
import json
import statistics
import time
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path

from lxml import etree, html

from crawlplatform.extract.document import parse_html
from crawlplatform.extract.product import extract_product
from crawlplatform.extract.product.currencies import currency_of

HTML = "text/html; charset=utf-8"
FIELDS = ("price", "currency", "availability", "sku", "gtin", "brand")
WRITTEN_AS_DOLLAR = {"ARS", "AUD", "CAD", "CLP", "COP", "HKD", "MXN", "NZD", "SGD", "TWD", "USD"}


def without_metadata(body):
    """Strip structured data and scripts, so that only the visible page is left."""
    page = parse_html(HTML, body).root
    etree.strip_elements(page, "script", "meta", "link", with_tail=False)
    etree.strip_attributes(page, "itemscope", "itemtype", "itemprop", "typeof", "property")
    return html.tostring(page, encoding="utf-8")


def is_right(field, found, labels):
    if field == "price":
        return Decimal(found) in map(Decimal, labels)
    if field == "currency":  # labelled as the page shows it, so $ stands for any dollar or peso
        return found in map(currency_of, labels) or ("$" in labels and found in WRITTEN_AS_DOLLAR)
    return found in labels


def score(field, pages):
    """Return the number of labelled pages, precision, recall and F1.

    A value found on a page that has no label for the field counts as wrong.
    """
    given = [(found[field], truth.get(field, [])) for found, truth in pages if found[field]]
    right = sum(is_right(field, value, labels) for value, labels in given)
    labelled = sum(bool(truth.get(field)) for _, truth in pages)
    precision, recall = right / max(len(given), 1), right / max(labelled, 1)
    return labelled, precision, recall, 2 * right / max(len(given) + labelled, 1)


def show_misses(name, found, truth):
    for field in FIELDS:
        value, labels = found[field], truth.get(field, [])
        if (value or labels) and not (value and is_right(field, value, labels)):
            print(f"{name[:8]} {field}: {value!r}, not {labels}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--misses", action="store_true", help="list each wrong or missing value")
    parser.add_argument("--visible", action="store_true", help="strip the pages' metadata first")
    options = parser.parse_args()
    pages, times = [], []
    for name, truth in json.loads((options.folder / "ground-truth.json").read_bytes()).items():
        body = gzip.decompress((options.folder / f"{name}.html.gz").read_bytes())
        if options.visible:
            body = without_metadata(body)
        began = time.process_time()
        found = asdict(extract_product(truth["url"], HTML, body))
        times.append(1000 * (time.process_time() - began))
        pages.append((found, truth))
        if options.misses:
            show_misses(name, found, truth)
    print(f"{'field':<14}labelled  precision  recall    F1")
    for field in FIELDS:
        print("{:<14}{:>8}{:>11.2f}{:>8.2f}{:>6.2f}".format(field, *score(field, pages)))
    median = statistics.median(times)
    print(f"{len(pages)} pages; CPU per page: median {median:.0f} ms, max {max(times):.0f} ms")


if __name__ == "__main__":
    main()
