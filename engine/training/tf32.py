"""Keeping fp32 exact on a GPU, where torch lets convolutions round their inputs to 10 bits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """Enter it after the user's code is imported, since that may itself turn TF32 on.

    Torch has an older and a newer set of switches, and reading the older raises an error if the two
    disagree. So this sets both, and reads only the newer.
    """
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    mkldnn: Any = torch.backends.mkldnn
    matmul = torch.backends.cuda.matmul

    def switch(convolutions: str, recurrent: str, products: str, cpu_products: str) -> None:
        # The older switch for products stands for the CPU's too.
        rounded = "medium" if cpu_products == "bf16" else "high"
        torch.set_float32_matmul_precision(rounded if products == "tf32" else "highest")
        cudnn.allow_tf32 = convolutions == "tf32"
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = convolutions, recurrent
        matmul.fp32_precision, mkldnn.matmul.fp32_precision = products, cpu_products

    before = [each.fp32_precision for each in (cudnn.conv, cudnn.rnn, matmul, mkldnn.matmul)]
    switch("ieee", "ieee", "ieee", "ieee")
    try:
        yield
    finally:
        switch(*before)
