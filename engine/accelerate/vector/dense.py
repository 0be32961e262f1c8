"""The three passes of a 2D convolution with few weights, which oneDNN runs far below its peak."""

from __future__ import annotations

import torch
from torch import Tensor

from engine.accelerate.geometry import Geometry
from engine.accelerate.vector import dense_kernels
from engine.accelerate.vector.dense_plans import Product, plan
from engine.accelerate.vector.packing import pack, unpack


def forward(
    maps: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, output: Tensor
) -> None:
    [product] = _plan(maps, weight, geometry, backward=False)
    _run(product, maps, weight, bias, output)


def input_gradient(gradient: Tensor, weight: Tensor, geometry: Geometry, for_maps: Tensor) -> None:
    for product in _plan(for_maps, weight, geometry, backward=True):
        _run(product, gradient, weight, None, for_maps)


def weight_gradients(
    gradient: Tensor, maps: Tensor, weight: Tensor, geometry: Geometry, has_bias: bool
) -> tuple[Tensor, Tensor | None]:
    [product] = _plan(maps, weight, geometry, backward=False)
    shapes, (rows, columns) = product.arguments, product.indices.shape
    # The bias is the weight of a further row, which reads ones from after the staged images.
    staged = maps.new_zeros(2, product.staged_size, 2)
    if has_bias:
        staged[1] = 1
    totals = weight.new_zeros(len(product.taps), columns)
    dense_kernels.add_weight_gradient(
        product.width,
        **shapes,
        maps=maps,
        images=len(maps),
        staged=staged,
        taps=product.taps,
        tap_count=rows + has_bias,
        gradient=gradient,
        panel=torch.zeros(len(shapes["windows"]), columns, dtype=torch.int32),
        totals=totals,
    )
    for_bias = totals[rows, : shapes["filters"]].view(product.span, -1).sum(0) if has_bias else None
    return unpack(totals, product.indices, weight), for_bias


def _plan(maps: Tensor, weight: Tensor, geometry: Geometry, *, backward: bool) -> list[Product]:
    groups = maps.shape[1] // weight.shape[1]
    return plan(geometry, weight.shape, weight.stride(), groups, backward=backward)


def _run(
    product: Product, maps: Tensor, weight: Tensor, bias: Tensor | None, output: Tensor
) -> None:
    biases = weight.new_zeros(product.arguments["columns"])
    if bias is not None:
        biases[: product.span * len(bias)].view(product.span, -1).copy_(bias)
    dense_kernels.convolve(
        product.width,
        **product.arguments,
        maps=maps,
        images=len(maps),
        staged=maps.new_zeros(product.staged_size),
        panel=pack(weight, product.indices, paired=True),
        bias=biases,
        output=output,
    )
