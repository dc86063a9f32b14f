"""Reads proxy lists, checks proxies, and chooses the proxy for each request."""
