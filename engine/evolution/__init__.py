"""Multi-objective evolution as ask and tell. It sees a search space, never a network."""
