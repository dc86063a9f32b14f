from crawlplatform.throttle.domain_slot import GIVE_UP_SECONDS, DomainSlot


def test_a_stall_counts_as_a_delay_and_a_site_that_is_always_slow_does_not():
    slot = DomainSlot()

    delays = [
        slot.estimate_arrival_delay(elapsed) for elapsed in (0.5, 0.5, 0.5, 0.75, 0.75, 0.5, 9)
    ]

    assert delays == [0.5, 0, 0, 0.25, 0.25, 0, 1]


def test_a_domain_is_dead_only_after_failing_without_a_break():
    slot = DomainSlot()
    for failed, now in [(True, 0), (False, 10), (True, 20), (True, GIVE_UP_SECONDS + 10)]:
        slot.record_result(failed=failed, now=now)
        assert not slot.is_dead

    slot.record_result(failed=True, now=GIVE_UP_SECONDS + 21)

    assert slot.is_dead
