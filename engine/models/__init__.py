"""Networks, their activation sites, and the blocks that a search builds with."""
