"""Stores a job's responses as WARC files, and reads them back for a replay."""
