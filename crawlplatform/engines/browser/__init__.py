"""The browser engine: Chromium, under the same limits, robots.txt and proxies as plain HTTP."""
