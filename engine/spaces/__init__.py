"""The two things that a search can evolve: whole networks, and a model's activations."""
