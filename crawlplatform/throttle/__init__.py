"""Holds each request until its domain's rate limit and robots.txt allow it."""
