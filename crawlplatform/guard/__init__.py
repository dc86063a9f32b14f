"""Stops a public site from leading a crawl to a private address (SSRF protection)."""
