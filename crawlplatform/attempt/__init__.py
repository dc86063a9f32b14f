"""One run of a job in one process: it starts the crawl and reports to the scheduler."""
