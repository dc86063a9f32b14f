"""A frontier's worker: it leases a request, fetches it, stores its items and acknowledges it."""
