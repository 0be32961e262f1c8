"""The typed spec: the one source for TOML files, `--set`, the forms and the reference page."""

from engine.spec.sections import Data, Model, Spec, Swap, Train

__all__ = ["Data", "Model", "Spec", "Swap", "Train"]
