"""A run's records, its event log and the index of all runs."""
