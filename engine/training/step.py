"""One optimiser step: precision, the optimiser and the loss."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.spec import Train
from engine.training.feed import Feed, Ticket


def choose_precision(train: Train, device: torch.device) -> str:
    """`bf16` or `fp32`. Emulated bf16 is many times slower than fp32, so `auto` avoids it."""
    if train.precision != "auto":
        return train.precision
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


class Step:
    def __init__(
        self, model: nn.Module, feed: Feed, train: Train, device: torch.device, precision: str
    ) -> None:
        self._model, self._feed, self._train = model, feed, train
        self._device, self._precision = device, precision
        self._optimiser = _build_optimiser(model, train)

    def __call__(self, ticket: Ticket, rate: float) -> Tensor:
        """Train on the ticket's batch. The loss stays on the device, so nothing waits for it."""
        self._optimiser.param_groups[0]["lr"] = rate
        inputs, targets = self._feed.assemble(*ticket)
        with autocast(self._device, self._precision):
            logits = self._model(inputs)
        loss = functional.cross_entropy(
            logits.float(), targets, ignore_index=-1, label_smoothing=self._train.label_smoothing
        )
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    def state(self) -> dict[str, Tensor]:
        """The optimiser's, for a checkpoint."""
        return {
            f"{index}.{name}": tensor
            for index, tensors in self._optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
            if tensor is not None
        }

    def load_state(self, state: dict[str, Tensor]) -> None:
        nested: dict[int, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            index, name = key.split(".", 1)
            nested.setdefault(int(index), {})[name] = tensor
        parameters = self._optimiser.param_groups[0]["params"]
        for index, tensors in nested.items():
            for name, tensor in tensors.items():
                # A fused optimiser needs its state in the parameter's memory layout.
                if name != "step":
                    tensors[name] = torch.empty_like(parameters[index]).copy_(tensor)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": nested})


def _build_optimiser(model: nn.Module, train: Train) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    common: dict[str, Any] = {"lr": train.lr, "weight_decay": train.weight_decay, "fused": True}
    if train.optimizer == "adamw":
        return torch.optim.AdamW(parameters, betas=(train.momentum, 0.999), **common)
    nesterov = train.momentum > 0
    return torch.optim.SGD(parameters, momentum=train.momentum, nesterov=nesterov, **common)
