"""Fused SGD and AdamW over state that exists from the start and never moves.

A CUDA graph needs that, and it makes a checkpoint a plain copy. The classes in `torch.optim` also
import the compiler, which adds a second to a worker's start.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from engine.models.tracing import activation_of_module
from engine.spec import Train


class TrainingOptimiser:
    def __init__(self, model: nn.Module, train: Train) -> None:
        self._train = train
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        self._weights = [_in_order_of(each, each.detach()) for each in self._parameters]
        activations = (
            [] if train.decay_activations else filter(activation_of_module, model.modules())
        )
        exempt = {parameter for module in activations for parameter in module.parameters()}
        self._decays = [0.0 if x in exempt else train.weight_decay or 0.0 for x in self._parameters]
        self._state = {"momentum": [torch.zeros_like(weight) for weight in self._weights]}
        if train.optimizer == "adamw":
            self._state["square"] = [torch.zeros_like(weight) for weight in self._weights]
            self._state["steps"] = [weight.new_zeros(()) for weight in self._weights]

    def forget_gradients(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        """As in `torch.optim`, a parameter that got no gradient is left alone."""
        by_decay: dict[float, dict[int, Tensor]] = defaultdict(dict)
        for index, parameter in enumerate(self._parameters):
            if parameter.grad is not None:
                by_decay[self._decays[index]][index] = _in_order_of(parameter, parameter.grad)
        for decay, gradients in by_decay.items():
            self._update(gradients, rate, decay)

    def _update(self, gradients: dict[int, Tensor], rate: Tensor, decay: float) -> None:
        weights = [self._weights[index] for index in gradients]
        state = {name: [each[index] for index in gradients] for name, each in self._state.items()}
        momentum = self._train.momentum
        if self._train.optimizer == "adamw":
            adamw(
                weights,
                list(gradients.values()),
                exp_avgs=state["momentum"],
                exp_avg_sqs=state["square"],
                max_exp_avg_sqs=[],
                state_steps=state["steps"],
                lr=rate,
                beta1=momentum,
                beta2=0.999,
                eps=1e-8,
                weight_decay=decay,
                amsgrad=False,
                maximize=False,
                fused=True,
            )
        else:
            sgd(
                weights,
                list(gradients.values()),
                momentum_buffer_list=[*state["momentum"]],
                lr=rate,
                momentum=momentum,
                nesterov=momentum > 0,
                dampening=0.0,
                weight_decay=decay,
                maximize=False,
                fused=True,
            )

    def state(self) -> dict[str, Tensor]:
        return {
            f"{index}.{name}": tensor
            for name, tensors in self._state.items()
            for index, tensor in enumerate(tensors)
        }

    def load_state(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(saved[name])


def _in_order_of(parameter: Tensor, tensor: Tensor) -> Tensor:
    """A contiguous view. Given a channels-last tensor, the CPU kernels copy it there and back."""
    if parameter.is_contiguous():
        return tensor
    return tensor.permute(sorted(range(tensor.ndim), key=parameter.stride, reverse=True))
