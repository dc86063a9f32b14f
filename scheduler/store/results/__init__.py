"""What jobs produce: items, logs, changes, feeds and webhooks, and the checks on the data."""
