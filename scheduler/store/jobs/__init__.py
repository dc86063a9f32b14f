"""Jobs and their attempts: the queue, the lifecycle, heartbeats and replays."""
