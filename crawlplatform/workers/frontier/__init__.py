"""A worker's side of the frontier: a request is leased, done, stored, and then acknowledged."""
