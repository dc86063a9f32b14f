"""The meta keys, stats and signals through which spiders and the platform talk to each other."""

from enum import StrEnum

# The request is a guess, so neither its failure nor its success counts toward the verdict.
OPTIONAL = "crawl_optional"

# (name, maximum): in a resumable job, the request counts against the budget of that name.
BUDGET = "crawl_budget"

# A spider that stops early on purpose names the limit in this stat. The job is then not complete.
BUDGET_STAT = "crawl/budget"

# These stats count the usable responses that the site sent or confirmed, and those that it did not.
LIVE_PAGES_STAT = "crawl/pages/live"
CACHED_PAGES_STAT = "crawl/pages/cached"

# The pages of an incremental job that a 304 stood for, and the size of their bodies.
UNCHANGED_PAGES_STAT = "crawl/incremental/unchanged_pages"
SAVED_BYTES_STAT = "crawl/incremental/saved_bytes"
# The pages that had changed although their validators had not, and the URL of one.
WRONG_VALIDATORS_STAT = "crawl/incremental/wrong_validators"
WRONG_VALIDATORS_URL_STAT = "crawl/incremental/wrong_validators_url"


class Cut(StrEnum):
    """What ``site`` leaves out on purpose. Each kind has a count and an example in the stats."""

    PARAMETERS = "parameters"
    COPIES = "copies"
    REPEATING_PATHS = "repeating_paths"
    REPEATING_CONTENT = "repeating_content"
    LONG_URLS = "long_urls"
    TOO_DEEP = "too_deep"
    NOT_CANONICAL = "not_canonical"
    FILES = "files"
    OFF_SITE = "off_site"

    @property
    def count_stat(self) -> str:
        return f"crawl/cut/{self}"

    @property
    def example_stat(self) -> str:
        return f"crawl/cut_example/{self}"


# A signal with ``request`` and ``cause``: the spider has found that a request's answer is unusable.
REQUEST_LOST = object()

EXPECT = "crawl_expect"  # a CSS selector that the page must match
ENGINE = "crawl_engine"  # the engine for this request alone
SCREENSHOT = "crawl_screenshot"  # whether to take a screenshot
SCREENSHOT_LINK = "crawl_screenshot_link"  # where the screenshot was stored
TASK = "crawl_task"  # the task that the request belongs to
ARCHIVE = "crawl_archive"  # False leaves the request out of the archive

# The platform's own keys.
CRAWL_DELAY = "_crawl_delay"  # the Crawl-delay of the site's robots.txt
DIRECT = "_crawl_direct"  # see throttle/closing.py
FETCHES_ROBOTS = "_crawl_fetches_robots"  # the platform's own request for robots.txt
INTERRUPTED = "_crawl_interrupted"  # its callback ended early, so a worker gives it back
REQUEST_STATE = "_crawl_trip"  # see request_state.py
OVERRIDES = "_crawl_overrides"  # see request_overrides.py
TRUST = "_crawl_trust"  # see guard/address_guard.py

# These statuses mean that the page does not exist, which is an answer and not a lost page.
GONE = (404, 410)
