"""Chromium as an engine, held to the same limits, robots.txt and proxies as plain HTTP."""
