"""The scheduler's background loops, one in each file. Most run only on the leader."""
