from crawlplatform.backoff import exponential


def test_the_wait_doubles_up_to_its_maximum():
    waits = [exponential(failures, first=5, maximum=30) for failures in range(1, 6)]
    assert waits == [5, 10, 20, 30, 30]


def test_any_number_of_failures_gives_the_maximum():
    assert exponential(10**9, first=0.1, maximum=300) == 300
