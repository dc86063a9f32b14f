"""The web pages at `/`. They call the same services as the API's routes."""
