"""A trained network as ONNX, handed out only if onnxruntime computes the same as torch."""

import numpy as np
import torch

from engine.base.errors import BadInput
from engine.models.conversion_errors import NotConvertible
from engine.models.onnx_graph import convert, with_metadata
from engine.results.choice import Choice
from engine.results.trained import Trained
from engine.spec.runtimes import TORCH


def to_onnx(choice: Choice) -> bytes:
    """A run that was timed in ONNX Runtime gets the conversion that was timed."""
    trained = Trained(choice)
    try:
        graph = convert(trained.module, *_inputs(trained), quick=choice.spec.runtime != TORCH)
    except NotConvertible as cause:
        raise BadInput(
            f"{choice.describe()} cannot be written as ONNX: {cause}. Mend it, or export it to a "
            ".safetensors file"
        ) from cause
    return with_metadata(graph, choice.metadata())


def _inputs(trained: Trained) -> tuple[torch.Tensor, torch.Tensor]:
    """The input to export with, and one of other sizes to check with."""
    random = np.random.default_rng(0)
    if len(trained.shape) == 2:
        features, frames = trained.shape
        shapes = (2, features, frames), (4, features, frames // 3)
        example, probe = (torch.tensor(random.standard_normal(x, np.float32)) for x in shapes)
        return example, probe
    pixels = random.integers(0, 256, (6, *trained.shape[1:], 3), dtype=np.uint8)
    return trained.normalise(pixels[:2]), trained.normalise(pixels[2:])
