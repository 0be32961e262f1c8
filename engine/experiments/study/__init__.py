"""A study compares variants with a baseline over seeds."""
