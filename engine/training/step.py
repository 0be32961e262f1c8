"""One optimiser step: precision, the optimiser and the loss."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from engine.accelerate.capture import CapturedStep
from engine.spec import Train
from engine.training.criterion import cross_entropy
from engine.training.loader import Batch, Loader
from engine.training.optimiser import TrainingOptimiser
from engine.training.temporal_loss import temporal_loss
from engine.training.tf32 import without_tf32


def choose_precision(train: Train, device: torch.device) -> str:
    """`bf16`, `fp16` or `fp32`. `auto` avoids emulated bf16, which is far slower than fp32."""
    if train.precision != "auto":
        return train.precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    dtype = torch.bfloat16 if precision == "bf16" else torch.float16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")


class TrainingStep:
    def __init__(
        self, model: nn.Module, loader: Loader, train: Train, device: torch.device, precision: str
    ) -> None:
        # A graph reads the rate from the device. On the CPU a float64 keeps it exact.
        on_gpu = device.type == "cuda"
        self._rate = torch.zeros(
            (), dtype=torch.float32 if on_gpu else torch.float64, device=device
        )
        loss = partial(_loss, model, loader, train, autocast(device, precision))
        self.optimiser = TrainingOptimiser(model, train, self._rate, scaled=precision == "fp16")
        learn = self.optimiser.step
        self._run: Callable[..., Tensor] = lambda *batch: learn(loss(*batch))
        # A graph needs fixed shapes, and only whole videos come in batches of one.
        if on_gpu and train.rewrites and loader.batch_size > 1:
            self._run = CapturedStep(loss, learn, model, self.optimiser.state, self._rate)
        self._has_run = False

    @property
    def is_setting_up(self) -> bool:
        """Whether the next call also loads and tunes kernels, or works towards a CUDA graph."""
        return self._run.is_setting_up if isinstance(self._run, CapturedStep) else not self._has_run

    def __call__(self, batch: Batch, rate: float) -> Tensor:
        """Train on one batch. The loss stays on the device, so nothing waits for it."""
        self._has_run = True
        self._rate.fill_(rate)
        with without_tf32(self._rate.device):
            return self._run(*batch)


def _loss(
    model: nn.Module, loader: Loader, train: Train, precision: torch.autocast, *batch: Tensor
) -> Tensor:
    inputs, targets = loader.assemble(*batch)
    with precision:
        logits = model(inputs)
    if inputs.ndim == 3:
        assert isinstance(targets, Tensor)
        return temporal_loss(logits, targets, train.smoothing_loss or 0)
    weights = None if train.class_weights == "none" else loader.class_weights
    return cross_entropy(logits.float(), targets, train.label_smoothing, weights)
