import pytest
from playwright.sync_api import expect, sync_playwright

from deploy.install import PROGRAMS
from tests.support.waiting import MAX_WAIT_SECONDS

expect.set_options(timeout=MAX_WAIT_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=PROGRAMS["chromium"].find())


@pytest.fixture
def new_tab(browser):
    """Each tab has its own cookies. A script error or a CSP violation fails the test."""
    contexts, errors = [], []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def new_tab(url, token=None, **options):
        contexts.append(context := browser.new_context(base_url=url, **options))
        context.set_default_timeout(MAX_WAIT_SECONDS * 1000)
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", record_policy_violation)
        if token:
            tab.goto("/login")
            tab.get_by_label("Token").fill(token)
            tab.get_by_role("button", name="Log in").click()
            tab.wait_for_url("/")
        return tab

    yield new_tab
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def tab(new_tab, cluster):
    """A tab that is logged in as an admin."""
    return new_tab(cluster.urls[0], cluster.token)
