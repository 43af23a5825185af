"""The stored format of a study: every path and key on disk."""
