"""The leader's work, a file each."""
