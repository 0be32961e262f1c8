"""Genomes, the plans of their blocks, and the names of activations. Nothing here needs torch."""
