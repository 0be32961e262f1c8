"""Everything that hsx does without a screen: specs, data, training, search and records."""
