"""Which settings and arguments a job may have, depending on the role of its submitter."""

import re

from crawlplatform.errors import ForbiddenError, InvalidError
from crawlplatform.job_limits import LIMITS, LimitKind
from crawlplatform.protocol import Role
from scheduler.policy.specs import JobSpec

SWITCH = ("[Tt]rue|[Ff]alse|0|1", "true or false")
NUMBER = (r"[0-9]{1,15}(\.[0-9]{1,15})?", "a number from 0 up")
WHOLE = (r"[0-9]{1,15}", "a whole number from 0 up")
FORMS = {LimitKind.SWITCH: SWITCH, LimitKind.MINIMUM: NUMBER, LimitKind.MAXIMUM: WHOLE}

# None of these can load code, name a file or reach another host. A job can only make a limit
# stricter.
SUBMIT_SETTINGS = {
    **{name: FORMS[limit] for name, limit in LIMITS.items()},
    "COOKIES_ENABLED": SWITCH,
    "CRAWL_BROWSER_PAGES": ("[1-9]|[12][0-9]|3[0-2]", "a whole number from 1 to 32"),
    "CRAWL_FULL_FETCH_EVERY": ("[1-9][0-9]{0,3}", "a whole number from 1 to 9999"),
    "CRAWL_REQUEST_LOG": SWITCH,
    "CRAWL_STICKY": SWITCH,
    "CRAWL_ROBOTS_PATIENCE": NUMBER,
    "DEPTH_PRIORITY": ("-?[0-9]{1,6}", "a whole number"),
    "DOWNLOAD_TIMEOUT": NUMBER,
    "LOG_LEVEL": ("DEBUG|INFO|WARNING|ERROR|CRITICAL", "DEBUG, INFO, WARNING, ERROR or CRITICAL"),
}
# These lift the limits on a page, so that it can take more from the job's other pages.
ADMIN_SETTINGS = {"CRAWL_BROWSER_PAGE_MB": WHOLE, "CRAWL_BROWSER_SCRIPT_SECONDS": NUMBER}

# Settings that the platform relies on, or that could bypass a limit or a protection.
RESERVED_SETTINGS = re.compile(
    r"CRAWL_.*|.*_BASE|TELNETCONSOLE_.*|REMOTE_CONTROL_.*|AUTOTHROTTLE_(?!ENABLED).*"
    r"|ADDONS|EXTENSIONS|.*_MIDDLEWARES|DOWNLOAD_HANDLERS|DOWNLOADER|ITEM_PROCESSOR|SCHEDULER"
    r"|SPIDER_MODULES|SPIDER_LOADER_.*|ROBOTSTXT_(?!OBEY).*|DOWNLOAD_TLS_.*|MEMUSAGE_ENABLED"
    r"|DOWNLOAD_SLOTS|DOWNLOAD_DELAY_JITTER|RANDOMIZE_DOWNLOAD_DELAY|CONCURRENT_REQUESTS_PER_IP"
    r"|JOBDIR|LOG_FILE|LOG_ENABLED|LOG_INSTALL_ROOT_HANDLER"
)

# An argument overwrites the spider's attribute of the same name. These would break the spider or
# lift a limit, whoever sends them.
RESERVED_ARGUMENTS = {
    *("self", "cls", "name", "crawler", "crawler_or_spidercls", "settings", "_job"),
    *("download_delay", "download_maxsize", "max_concurrent_requests", "download_slot"),
}

# The attributes that Scrapy and its built-in spiders and middlewares read from a spider.
BUILT_IN_ATTRIBUTES = {
    *("allowed_domains", "close", "closed", "custom_settings", "from_crawler", "handles_request"),
    *("log", "logger", "parse", "start", "start_requests", "start_urls", "state"),
    *("update_settings", "download_timeout", "download_warnsize", "handle_httpstatus_list"),
    *("http_auth_domain", "http_pass", "http_user", "user_agent"),
    *("rules", "parse_start_url", "parse_with_rules", "process_results"),
    *("sitemap_alternate_links", "sitemap_filter", "sitemap_follow", "sitemap_rules"),
    *("sitemap_urls", "adapt_response", "iterator", "itertag", "namespaces", "parse_node"),
    *("parse_nodes", "delimiter", "headers", "quotechar", "parse_row", "parse_rows"),
    *("redis_key", "redis_batch_size", "redis_encoding", "server"),
}


def check_permissions(spec: JobSpec, role: Role) -> None:
    # A caller who chooses the arguments could make a spider send its login to the caller's site.
    for key in ("secrets", "on_finish"):
        if getattr(spec, key) and role != Role.ADMIN:
            raise ForbiddenError(f"{key}: this needs an admin token; or run a schedule that has it")
    for name, value in spec.settings.items():
        _check_setting(name, role)
        _check_value(name, value)
    for name in spec.args:
        _check_argument(name, role)


def _check_setting(name: str, role: Role) -> None:
    if name in SUBMIT_SETTINGS:
        return
    if RESERVED_SETTINGS.fullmatch(name) and name not in ADMIN_SETTINGS:
        raise ForbiddenError(
            f"settings.{name}: no job may set this, because limits and protections depend on it; "
            "remove it, and change the project's own settings if necessary"
        )
    if role != Role.ADMIN:
        raise ForbiddenError(
            f"settings.{name}: this needs an admin token; "
            f"a submit token may set {', '.join(sorted(SUBMIT_SETTINGS))}"
        )


def _check_value(name: str, value: object) -> None:
    if form := SUBMIT_SETTINGS.get(name) or ADMIN_SETTINGS.get(name):
        pattern, expected = form
        if not re.fullmatch(pattern, str(value)):
            raise InvalidError(
                f"settings.{name}: {str(value)[:80]!r} is not allowed; use {expected}"
            )


def _check_argument(name: str, role: Role) -> None:
    shadows = f"args.{name}: this would overwrite one of the spider's built-in attributes"
    if name in RESERVED_ARGUMENTS:
        raise ForbiddenError(f"{shadows}; use another name")
    if role != Role.ADMIN and (name in BUILT_IN_ATTRIBUTES or name.startswith("_")):
        raise ForbiddenError(f"{shadows}; use another name, or an admin token")
