"""Exact rewrites and graph capture: the same numbers in less time."""

from engine.accelerate.rewriting import rewrite, stock_state

__all__ = ["rewrite", "stock_state"]
