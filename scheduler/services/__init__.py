"""Use cases and views that the API and the dashboard share. Nothing here knows of HTTP routes.

A service takes validated input, opens its own transactions, and raises a ``CrawlError`` to refuse.
The route checks the caller's role first. A service checks what depends on the input as well, such
as whether that role may use a spec's secrets.
"""
