from crawlplatform.protocol import Role
from scheduler.store.auth import logins, tokens
from tests.support.world import race


def test_a_ticket_is_good_once_and_is_no_login(world):
    world.do(tokens.add, "reader", Role.READ, "secret")
    ticket, login = world.do(logins.issue_ticket, "reader"), world.do(logins.create, "reader")

    assert world.do(logins.authenticate, ticket) is None
    assert world.do(logins.redeem, login) is None
    found = race(*[lambda: world.do(logins.redeem, ticket)] * 4)
    assert [token.name for token in found if token] == ["reader"]


def test_tickets_and_logins_expire(world):
    world.do(tokens.add, "reader", Role.READ, "secret")
    ticket, login = world.do(logins.issue_ticket, "reader"), world.do(logins.create, "reader")

    world.pass_time(minutes=15)
    assert world.do(logins.redeem, ticket) is None
    assert world.do(logins.authenticate, login).name == "reader"
    world.pass_time(days=30)
    assert world.do(logins.authenticate, login) is None
