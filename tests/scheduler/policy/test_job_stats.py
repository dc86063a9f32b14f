from scheduler.policy.job_stats import combine

FIRST = {
    "item_scraped_count": 3,
    "elapsed_time_seconds": 1.5,
    "retry/max_reached": 1,
    "downloader/request_count/max.com": 1,
    "memusage/max": 90,
    "memusage/startup": 50,
    "request_depth_max": 2,
    "price/min": 4,
    "items_per_minute": 120.0,
    "start_time": "2027-01-01T00:00:00+00:00",
    "finish_time": "2027-01-01T00:09:00+00:00",
    "finish_reason": "shutdown",
    "logged_in": True,
    "only_first": 1,
}


def test_one_attempts_stats_are_unchanged():
    assert combine([FIRST]) == FIRST


def test_counters_are_summed_extremes_are_kept_and_rates_are_left_out():
    second = FIRST | {
        "memusage/max": 70,
        "request_depth_max": 5,
        "price/min": 9,
        "start_time": "2027-01-01T00:01:00+00:00",
        "finish_time": "2027-01-01T00:02:00+00:00",
        "finish_reason": "finished",
    }
    del second["only_first"]

    assert combine([FIRST, second]) == {
        "item_scraped_count": 6,
        "elapsed_time_seconds": 3.0,
        "retry/max_reached": 2,
        "downloader/request_count/max.com": 2,
        "memusage/max": 90,
        "memusage/startup": 50,
        "request_depth_max": 5,
        "price/min": 4,
        "start_time": "2027-01-01T00:00:00+00:00",
        "finish_time": "2027-01-01T00:09:00+00:00",
        "finish_reason": "finished",
        "logged_in": True,
        "only_first": 1,
    }
