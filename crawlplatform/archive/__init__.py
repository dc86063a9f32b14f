"""Keeping a job's responses as WARC files, and answering a spider from them."""
