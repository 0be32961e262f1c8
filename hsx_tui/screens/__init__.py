"""Whole screens: the list of runs, one run, the forms, a comparison, and dialogs."""
