"""Collects /metrics. Every value comes from the database or Redis, so all replicas agree."""
