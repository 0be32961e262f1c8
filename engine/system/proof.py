"""Proving a GPU by computing on it, since the driver also lists those that torch cannot use."""

import os
import signal

from engine.base.child import ChildFailed, in_child
from engine.base.errors import describe_error

MOST_SECONDS = 120


def prove_gpu() -> str:
    """Compute on this process's GPU. Returns what went wrong, or nothing if all is right.

    Torch's own kernels, cuDNN and cuBLAS each support their own range of cards, so all take part.
    """
    import torch

    def compute(device: str) -> torch.Tensor:
        # Small whole numbers, which every precision and order of summation gets exactly right.
        images = (torch.arange(2 * 8 * 6 * 6, device=device) % 3).float().view(2, 8, 6, 6)
        filters = (torch.arange(8 * 8 * 3 * 3, device=device) % 2).float().view(8, 8, 3, 3)
        features = torch.nn.functional.conv2d(images, filters).round().flatten(1)
        return (features @ features.T).cpu()

    try:
        found = compute("cuda")
    except Exception as error:
        return describe_error(error)
    is_right = torch.allclose(found, compute("cpu"), rtol=1e-3)
    return "" if is_right else "it got a convolution and a matrix product wrong"


def prove_gpu_or_die() -> str:
    """Prove the GPU, and have the system end this process if the driver hangs meanwhile."""
    import torch  # noqa: F401 - a slow import is not the GPU's fault

    signal.alarm(MOST_SECONDS)
    error = prove_gpu()
    signal.alarm(0)
    return error


def prove_in_child(uuid: str) -> str:
    """Prove any GPU, and leave this process free of torch and of a CUDA context."""
    try:
        return _prove(uuid)
    except ChildFailed:
        return "it crashed or hung the process that tried it"


@in_child
def _prove(uuid: str) -> str:
    os.environ["CUDA_VISIBLE_DEVICES"] = uuid
    return prove_gpu_or_die()
