"""The practice shop's pages for trade customers, which are behind a login."""

import secrets

from demo.catalogue import PRODUCTS
from demo.practice import Reply, Request

USER, PASSWORD = "buyer", "open sesame"
FORM = """<!doctype html><title>Log in</title><form method="post" action="/trade/login">
<input name="user" aria-label="User"> <input name="password" type="password" aria-label="Password">
<button>Log in</button></form>"""


class TradePages:
    def __init__(self) -> None:
        self.password = PASSWORD
        self.sessions: set[str] = set()

    def respond(self, request: Request) -> Reply:
        if request.path == "/trade/login":
            return self._log_in(request.form)
        if self.sessions.isdisjoint(request.cookie.split("; ")):
            return Reply(FORM, 401)
        for each in PRODUCTS:
            if request.path == f"/trade/{each.sku}":
                price = f'<b class="price">{each.list_price * 7 / 10:.2f}</b>'
                return Reply(f"<!doctype html><title>Trade price</title><h1>{each.sku}</h1>{price}")
        links = (f'<li><a href="/trade/{each.sku}">{each.sku}</a>' for each in PRODUCTS)
        return Reply(f"<!doctype html><title>Trade prices</title><ul>{''.join(links)}</ul>")

    def _log_in(self, form: dict[str, str]) -> Reply:
        if (form.get("user"), form.get("password")) != (USER, self.password):
            return Reply(FORM, 401)
        self.sessions.add(cookie := f"session={secrets.token_hex(8)}")
        return Reply("", 303, {"Location": "/trade", "Set-Cookie": f"{cookie}; Path=/trade"})
