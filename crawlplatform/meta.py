"""The built-in spiders, one file each, and the ways for any spider to inform its verdict."""

# A request with this meta key set is a guess, so its failure is no loss and its success no proof.
OPTIONAL = "crawl_optional"

# A spider that stops short on purpose names the limit in this stat. The job is then not complete.
BUDGET_STAT = "crawl/budget"

# These statuses are an answer, not a loss: the page does not exist.
GONE = (404, 410)

# On a frontier, a request with (name, most) under this meta key counts against that budget.
BUDGET = "crawl_budget"

# Meta keys for engines: a CSS selector that the page must match, an engine for this request
# alone, whether to take a screenshot, and afterwards where that is.
EXPECT = "crawl_expect"
ENGINE = "crawl_engine"
SCREENSHOT = "crawl_screenshot"
SCREENSHOT_LINK = "crawl_screenshot_link"

# The meta key under which each of a task's requests carries the task.
TASK = "crawl_task"

# A request with this meta key set to False is left out of the archive.
ARCHIVE = "crawl_archive"
