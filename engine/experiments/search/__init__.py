"""A search evolves networks, and then trains its finalists."""
