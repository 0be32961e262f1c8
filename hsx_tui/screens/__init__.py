"""Whole screens: the list of runs, one run, the form and a comparison."""
