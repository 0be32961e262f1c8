"""Asking torch which devices and precision work on this machine."""

import importlib

import torch

from engine.base.errors import describe_error
from engine.spec import Train
from engine.training.step import choose_precision


def probe() -> tuple[int, str, str]:
    """The GPUs that work, the precision that `auto` takes, and why CUDA does not start."""
    importlib.import_module("torchvision")  # It fails here if it was built for another torch.
    try:
        (torch.ones(1, device="cuda") + 1).item()
    except (RuntimeError, AssertionError) as error:
        return 0, choose_precision(Train(), torch.device("cpu")), describe_error(error)
    return torch.cuda.device_count(), choose_precision(Train(), torch.device("cuda")), ""
