"""One trial: the training loop, its evaluation and its measurements."""
