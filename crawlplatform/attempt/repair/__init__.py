"""The attempt of a repair: it replays the last good job in a child process, then the failed one."""
