"""Shortens text to a limit, and marks where it was cut."""


def truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
