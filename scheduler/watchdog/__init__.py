"""Watches a cluster from one machine, and sends alerts without using its schedulers or database."""
