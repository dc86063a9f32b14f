"""What the platform adds to a download: certificate checks, and errors that name their cause."""
