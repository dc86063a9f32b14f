"""Cluster-wide state: the leader's lease, machines, domain rules, proxies and counters."""
