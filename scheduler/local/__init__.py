"""Runs the whole platform on one machine, for `crawlctl up`."""
