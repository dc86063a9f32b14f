import pytest
from scrapy import Spider
from scrapy.settings import Settings

from crawlplatform.attempt.project_settings import describe_settings
from scheduler.policy.ignored_settings import find_ignored
from scheduler.policy.specs import JobSpec


class Custom(Spider):
    custom_settings = {"DOWNLOAD_DELAY": "0.5", "OWN_SETTING": 1}


class Attribute(Spider):
    download_delay = 3


class Method(Spider):
    @classmethod
    def update_settings(cls, settings):
        settings.set("AUTOTHROTTLE_ENABLED", True, "spider")


SPIDERS = {"plain": Spider, "custom": Custom, "attribute": Attribute, "method": Method}


def ignored(spider, settings, *, is_resumable=False, **project):
    known = describe_settings(Settings({"DOWNLOAD_DELAY": 2} | project), SPIDERS)
    spec = JobSpec(spider=spider, settings=settings)
    return " ".join(find_ignored(spec, known, is_resumable=is_resumable))


@pytest.mark.parametrize(
    ("spider", "settings", "words"),
    [
        ("plain", {"DOWNLOAD_DELAY": "1"}, "= 1 is ignored: a job cannot loosen the project's 2."),
        ("custom", {"DOWNLOAD_DELAY": 0}, "the project's 0.5."),
        ("attribute", {"DOWNLOAD_DELAY": 2.5}, "the project's 3."),
        ("method", {"AUTOTHROTTLE_ENABLED": "false"}, "the project's True."),
        ("plain", {"CONCURRENT_REQUESTS": 64}, "the project's 16."),
        ("plain", {"CRAWL_MAX_PAGES": 0}, "the project's 1000000."),
        ("plain", {"SCHEDULER_DISK_QUEUE": "x"}, "JOBDIR is turned off"),
        ("plain", {"download_delay": 9}, "did you mean DOWNLOAD_DELAY?"),
        ("plain", {"OWN_SETING": 9}, "did you mean OWN_SETTING?"),
    ],
)
def test_a_setting_without_effect_is_explained(spider, settings, words):
    assert words in ignored(spider, settings)


def test_settings_that_take_effect_or_may_do_so_pass_in_silence():
    free = {"FILES_STORE": "x", "IMAGES_STORE": "x", "FEED_URI": "x", "ANYTHING": 1}

    assert not ignored("custom", {"DOWNLOAD_DELAY": 1, "CLOSESPIDER_PAGECOUNT": 5} | free)
    assert not ignored("plain", {"CONCURRENT_REQUESTS": 64}, ADDONS={"own.Addon": 1})


def test_queue_settings_are_ignored_only_by_a_job_with_its_own_queue():
    assert not ignored("plain", {"DUPEFILTER_CLASS": "x"})
    assert "its own queue" in ignored("plain", {"DUPEFILTER_CLASS": "x"}, is_resumable=True)
