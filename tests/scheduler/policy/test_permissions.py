import pytest
from scrapy.spiders import CrawlSpider, CSVFeedSpider, SitemapSpider, Spider, XMLFeedSpider

from crawlplatform.errors import ForbiddenError, InvalidError
from crawlplatform.protocol import Role
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import JobSpec


def allowed(role, **fields):
    try:
        check_permissions(JobSpec(spider="any", **fields), role)
    except ForbiddenError:
        return False
    return True


@pytest.mark.parametrize("cls", [Spider, CrawlSpider, SitemapSpider, XMLFeedSpider, CSVFeedSpider])
def test_a_submit_token_can_shadow_no_attribute_of_scrapys_spiders(cls):
    names = {*dir(cls), *vars(cls(name="any"))}

    assert [name for name in names if allowed(Role.SUBMIT, args={name: "x"})] == []


def test_ordinary_arguments_are_for_everyone_and_start_urls_is_for_admins():
    assert allowed(Role.SUBMIT, args={"url": "x", "depth": 2})
    assert allowed(Role.ADMIN, args={"start_urls": "x"})


@pytest.mark.parametrize("name", ["CRAWL_BROWSER_PAGE_MB", "CRAWL_BROWSER_SCRIPT_SECONDS"])
def test_the_limits_on_a_browser_page_need_an_admin_and_a_number(name):
    assert not allowed(Role.SUBMIT, settings={name: 1})
    assert allowed(Role.ADMIN, settings={name: 1})
    with pytest.raises(InvalidError):
        allowed(Role.ADMIN, settings={name: "much"})


@pytest.mark.parametrize("name", ["FEEDS", "ITEM_PIPELINES", "ROBOTSTXT_OBEY", "MY_OWN"])
def test_settings_off_the_allow_list_need_an_admin(name):
    assert not allowed(Role.SUBMIT, settings={name: "x"})
    assert allowed(Role.ADMIN, settings={name: "x"})


@pytest.mark.parametrize(
    "name",
    [
        "ADDONS",
        "DOWNLOADER_MIDDLEWARES",
        "EXTENSIONS_BASE",
        "TELNETCONSOLE_ENABLED",
        "DOWNLOAD_SLOTS",
    ],
)
def test_not_even_an_admin_can_use_a_setting_that_bypasses_a_protection(name):
    assert not allowed(Role.ADMIN, settings={name: "x"})


@pytest.mark.parametrize("name", ["name", "settings", "download_delay"])
def test_not_even_an_admin_can_break_the_spider_or_lift_a_limit_by_an_argument(name):
    assert not allowed(Role.ADMIN, args={name: "x"})


@pytest.mark.parametrize(
    "setting",
    [
        {"DOWNLOAD_DELAY": "nan"},
        {"DOWNLOAD_DELAY": -1},
        {"DEPTH_LIMIT": 1.5},
        {"AUTOTHROTTLE_ENABLED": "yes"},
        {"LOG_LEVEL": "LOUD"},
    ],
)
def test_a_value_that_makes_no_sense_is_refused_by_name(setting):
    with pytest.raises(InvalidError, match=f"settings.{next(iter(setting))}: "):
        allowed(Role.SUBMIT, settings=setting)
