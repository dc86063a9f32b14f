"""HTML fragments for building test product pages."""

import json

from crawlplatform.extract.product import extract_product

URL = "https://shop.example/p/kettle"
HEADING = "<title>Copper kettle | Potts</title><h1>Copper kettle</h1>"
BUY = "<button>Add to cart</button>"
GTIN = "4006381333931"
PROSE = f"<p>{'It boils water. ' * 60}</p>"
OFFER = {"@type": "Offer", "price": "24.50", "priceCurrency": "EUR", "availability": "InStock"}
KETTLE = {"@type": "Product", "name": "Copper kettle", "sku": "K-17", "offers": OFFER}
TOASTER = {"@type": "Product", "name": "Toaster", "sku": "T-2", "offers": {"price": "9.00"}}
WRITTEN = json.dumps(KETTLE)


def extract(*parts, url=URL):
    return extract_product(url, "text/html; charset=utf-8", "".join(parts).encode())


def ld(data):
    text = data if isinstance(data, str) else json.dumps(data)
    return f'<script type="application/ld+json">{text}</script>'


def og(**tags):
    return "".join(
        f'<meta property="{name.replace("__", ":")}" content="{value}">'
        for name, value in tags.items()
    )


def cards(count=3):
    card = '<li><a href="/p/{0}"><img src=a.jpg>Pan {0}</a><b class=price>€{0}.00</b>{1}</li>'
    return f"<ul>{''.join(card.format(number + 5, BUY) for number in range(count))}</ul>"


def script(data, before="", attributes=""):
    text = data if isinstance(data, str) else json.dumps(data)
    return f"<script {attributes}>{before}{text}</script>"


def cart_form(*fields):
    return f"<form action=/cart/add>{''.join(fields)}{BUY}</form>"


def hidden(name, value):
    return f'<input type=hidden name="{name}" value="{value}">'
