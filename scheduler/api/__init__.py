"""The HTTP API, which every replica serves."""
