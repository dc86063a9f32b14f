"""What all jobs share through Redis or, where there is none, each process keeps for itself."""
