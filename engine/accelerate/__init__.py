"""Exact rewrites and graph capture: the same numbers in less time."""

from engine.accelerate.layout import lay_out
from engine.accelerate.rewriting import rewrite, stock_state

__all__ = ["lay_out", "rewrite", "stock_state"]
