"""Studies and searches: from a spec to trials, and from trials to a result."""
