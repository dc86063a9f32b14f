"""Practice sites, and the tour that `make run` gives."""
