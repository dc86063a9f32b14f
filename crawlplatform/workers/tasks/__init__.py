"""Work that is known beforehand: reading it from files, and doing it in claimed batches."""
