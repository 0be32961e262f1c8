"""Errors, files, locks, limits, child processes and the cache."""
