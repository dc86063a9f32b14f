"""The runtime of one attempt: it runs the spider and keeps the scheduler informed."""
