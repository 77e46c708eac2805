"""What a run leaves on disk, and what a later run takes from it."""
