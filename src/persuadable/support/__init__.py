"""Plumbing that every layer uses: errors, notices, hashes, files, secrets and progress."""
