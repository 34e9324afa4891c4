"""Plumbing that every layer uses: errors, masking, files and threads."""
