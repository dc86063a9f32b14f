"""The whole platform on one machine, as `crawlctl up` runs it."""
