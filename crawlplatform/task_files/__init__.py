"""Reads the files of tasks that users submit: CSV, text, JSON and Excel."""
