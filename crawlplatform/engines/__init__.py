"""Chooses how to fetch each request (HTTP, the browser or a custom engine), and escalates."""
