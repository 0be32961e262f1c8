"""From per-frame probabilities to phases and their scores. Needs neither torch nor a model."""
