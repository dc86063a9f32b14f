"""The Python client for users' own programs and notebooks: ``from crawlplatform import Client``."""
