"""Asking torch which precision it would train in on this machine."""

import importlib
from contextlib import suppress

import torch

from engine.spec import Train
from engine.training.step import choose_precision


def automatic_precision() -> str:
    """The precision that `auto` takes on the first GPU if that computes, and else on the CPU."""
    importlib.import_module("torchvision")  # It fails here if it was built for another torch.
    with suppress(RuntimeError, AssertionError):
        (torch.ones(1, device="cuda") + 1).item()
        return choose_precision(Train(), torch.device("cuda"))
    return choose_precision(Train(), torch.device("cpu"))
