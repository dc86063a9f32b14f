from crawlplatform.protocol import Role
from scheduler.store.auth import logins, tokens
from tests.support.store_driver import race


def test_a_ticket_works_once_and_cannot_be_used_as_a_session(driver):
    driver.do(tokens.add, "reader", Role.READ, "secret")
    ticket, login = driver.do(logins.issue_ticket, "reader"), driver.do(logins.create, "reader")

    assert driver.do(logins.authenticate, ticket) is None
    assert driver.do(logins.redeem, login) is None
    found = race(*[lambda: driver.do(logins.redeem, ticket)] * 4)
    assert [token.name for token in found if token] == ["reader"]


def test_tickets_and_logins_expire(driver):
    driver.do(tokens.add, "reader", Role.READ, "secret")
    ticket, login = driver.do(logins.issue_ticket, "reader"), driver.do(logins.create, "reader")

    driver.pass_time(minutes=15)
    assert driver.do(logins.redeem, ticket) is None
    assert driver.do(logins.authenticate, login).name == "reader"
    driver.pass_time(days=30)
    assert driver.do(logins.authenticate, login) is None
