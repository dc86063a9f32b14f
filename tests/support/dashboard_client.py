"""Uses the dashboard over plain HTTP, without a browser's scripts or security checks."""

import re
from http.cookies import SimpleCookie
from urllib.parse import urlencode

import urllib3

from tests.support.waiting import MAX_WAIT_SECONDS


class DashboardClient:
    def __init__(self, url, **headers):
        self.url, self.cookies = url, {}
        self.headers = {"Accept": "text/html", **headers}

    def send(self, method, path, body=None, **headers):
        headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        reply = urllib3.request(
            method,
            self.url + path,
            body=body,
            headers=self.headers | headers,
            redirect=False,
            timeout=MAX_WAIT_SECONDS,
        )
        for line in reply.headers.getlist("Set-Cookie"):
            self.cookies |= {name: each.value for name, each in SimpleCookie(line).items()}
        return reply

    def get(self, path):
        return self.send("GET", path)

    def read(self, path):
        reply = self.get(path)
        assert reply.status == 200, reply.data
        return reply.data.decode()

    def csrf_token(self, path="/nodes"):
        return re.search(r'name="csrf" value="(\w+)"', self.read(path))[1]

    def post(self, path, headers=(), **fields):
        form = {"Content-Type": "application/x-www-form-urlencoded", **dict(headers)}
        return self.send("POST", path, urlencode(fields), **form)

    def log_in(self, token, **fields):
        return self.post("/login", token=token, csrf=self.csrf_token("/login"), **fields)


def logged_in(url, token):
    client = DashboardClient(url)
    assert client.log_in(token).status == 303
    return client
