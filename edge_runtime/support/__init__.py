"""Plumbing that knows nothing of skin: files, threads, progress bars and extras."""
