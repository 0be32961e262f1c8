"""Resized crops, TrivialAugment and colour jitter, applied to a batch by operation.

Which images an operation takes differs from batch to batch, so a graph cannot hold this.
"""

from types import ModuleType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.training.augment.draws import Edit, Operation
from engine.training.loader import to_device

_WARPS = range(Operation.SHEAR_X, Operation.ROTATE + 1)


def resized(images: Tensor, boxes: NDArray[np.integer], passes: ModuleType) -> Tensor:
    """Enlarge each image's box to the whole, bilinearly. `passes` does the work on pixels."""
    positions = []
    for axis, side in enumerate(images.shape[1:3]):
        start, length = boxes[:, axis, None], boxes[:, axis + 2, None]
        within = np.clip((np.arange(side) + 0.5) * length / side - 0.5, 0, length - 1)
        positions.append(to_device((start + within).astype(np.float32), images.device))
    return passes.resample(images, *positions)


def apply(edit: Edit, images: Tensor, passes: ModuleType) -> None:
    """Change uint8 images (N, H, W, 3) in place."""
    by_amount = {
        Operation.BRIGHTNESS: passes.brighten,
        Operation.SATURATION: passes.saturate,
        Operation.CONTRAST: passes.contrast,
        Operation.SHARPNESS: passes.sharpen,
        Operation.HUE: passes.turn_hue,
    }
    device = images.device
    for operation in map(Operation, set(edit.operations.tolist()) - {Operation.IDENTITY}):
        members = np.flatnonzero(edit.operations == operation)
        chosen, amounts = to_device(members, device), edit.amounts[members].astype(np.float32)
        if operation in by_amount:
            by_amount[operation](images, chosen, to_device(amounts, device))
        elif operation in _WARPS:
            matrices = _matrices(operation, amounts, *images.shape[1:3])
            passes.warp(images, chosen, to_device(matrices, device))
        elif operation in (Operation.POSTERIZE, Operation.SOLARIZE):
            passes.look_up(images, chosen, to_device(_fixed_tables(operation, amounts), device))
        else:
            make = _equalizing if operation == Operation.EQUALIZE else _stretching
            passes.look_up(images, chosen, make(passes.histograms(images, chosen)).byte())


def _matrices(operation: Operation, amounts: NDArray, height: int, width: int) -> NDArray:
    """(N, 2, 3): from a pixel's (x, y, 1) to the point that fills it, measured from the corner."""
    matrices = np.tile(np.eye(2, 3), (len(amounts), 1, 1))
    axis = int(operation in (Operation.SHEAR_Y, Operation.TRANSLATE_Y))
    if operation in (Operation.SHEAR_X, Operation.SHEAR_Y):
        matrices[:, axis, 1 - axis] = amounts
    elif operation == Operation.ROTATE:
        cos, sin = np.cos(np.radians(amounts)), np.sin(np.radians(amounts))
        matrices[..., :2] = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
        centre = np.array([width, height]) / 2
        matrices[..., 2] = centre - matrices[..., :2] @ centre
    else:
        matrices[:, axis, 2] = -amounts
    matrices[..., 2] += matrices[..., :2].sum(axis=2) / 2  # from a pixel's corner to its middle
    return matrices.astype(np.float32)


def _fixed_tables(operation: Operation, amounts: NDArray) -> NDArray[np.uint8]:
    """(N, 3, 256) new levels. The amount is the bits to keep, or the share from which to invert."""
    levels, amounts = np.arange(256), amounts[:, None, None].repeat(3, axis=1)
    if operation == Operation.POSTERIZE:
        return (levels & -(256 >> amounts.astype(np.int64))).astype(np.uint8)
    return np.where(levels >= 255 * amounts, 255 - levels, levels).astype(np.uint8)


def _stretching(counts: Tensor) -> Tensor:
    """Tables that take each channel's lowest level to black and its highest to white."""
    levels, is_absent = torch.arange(256, device=counts.device), counts == 0
    lowest = torch.where(is_absent, 255, levels).amin(-1, keepdim=True)
    spread = torch.where(is_absent, 0, levels).amax(-1, keepdim=True) - lowest
    stretched = (255 * (levels - lowest) // spread.clamp(min=1)).clamp(0, 255)
    return torch.where(spread > 0, stretched, levels)


def _equalizing(counts: Tensor) -> Tensor:
    """Tables that flatten each channel's histogram, by Pillow's rule."""
    levels, below = torch.arange(256, device=counts.device), counts.cumsum(-1) - counts
    step = (below * (counts > 0)).amax(-1, keepdim=True) // 255
    flattened = ((below + step // 2) // step.clamp(min=1)).clamp(max=255)
    return torch.where(step > 0, flattened, levels)
