"""State that all jobs share through Redis: rate limits, health scores, a cache and frontiers."""
