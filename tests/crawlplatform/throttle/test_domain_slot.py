from crawlplatform.throttle.domain_slot import GIVE_UP_AFTER, Lane


def test_a_stall_counts_as_held_up_and_a_site_that_is_always_slow_does_not():
    lane = Lane()

    held_up = [lane.held_up(elapsed) for elapsed in (0.5, 0.5, 0.5, 0.75, 0.75, 0.5, 9)]

    assert held_up == [0.5, 0, 0, 0.25, 0.25, 0, 1]


def test_a_domain_is_hopeless_only_after_failing_without_a_break():
    lane = Lane()
    for trouble, now in [(True, 0), (False, 10), (True, 20), (True, GIVE_UP_AFTER + 10)]:
        lane.note(trouble=trouble, now=now)
        assert not lane.hopeless

    lane.note(trouble=True, now=GIVE_UP_AFTER + 21)

    assert lane.hopeless
