"""The typed spec: the one source for TOML files, `--set`, the forms and the reference page."""

from engine.spec.data import Data
from engine.spec.sections import Model, Spec, Swap
from engine.spec.train import Train

__all__ = ["Data", "Model", "Spec", "Swap", "Train"]
