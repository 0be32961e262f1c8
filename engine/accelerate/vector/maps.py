"""Which tensors the kernels take, and how to lay others out for them."""

from __future__ import annotations

import torch
from torch import Tensor

IS_SUPPORTED = torch.cpu._is_avx512_bf16_supported()


def takes(maps: Tensor) -> bool:
    """Return whether the kernels can run on `maps` here, and would leave no other thread idle."""
    is_bf16 = maps.is_cpu and maps.dtype == torch.bfloat16 and maps.layout == torch.strided
    return IS_SUPPORTED and is_bf16 and maps.numel() > 0 and torch.get_num_threads() == 1


def takes_images(maps: Tensor) -> bool:
    """Return whether, besides, `maps` is a batch of channels-last images."""
    return takes(maps) and maps.ndim == 4 and maps.is_contiguous(memory_format=torch.channels_last)


def are_terms(channels: int, *rows: Tensor | None) -> bool:
    """Return whether each of `rows` is a run of floats, one for each channel."""
    return all(
        row is not None
        and row.is_cpu
        and row.dtype == torch.float32
        and row.shape == (channels,)
        and row.is_contiguous()
        for row in rows
    )


def empty_maps(shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="cpu", memory_format=torch.channels_last)


def channels_last(maps: Tensor) -> Tensor:
    layout = torch.channels_last if maps.ndim == 4 else torch.channels_last_3d
    return maps.contiguous(memory_format=layout)


def laid_out_as(maps: Tensor, gradient: Tensor) -> Tensor:
    """Return `gradient` in the order of the dense `maps`. It copies only if that differs."""
    if gradient.stride() == maps.stride():
        return gradient
    return torch.empty_like(maps).copy_(gradient)
