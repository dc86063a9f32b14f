"""Runs on an operator's machine: `crawlctl up`, its backups, egg uploads and the autoscaler."""
