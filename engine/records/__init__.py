"""The values that describe a run: its trials, their configs and metrics, and its events."""
