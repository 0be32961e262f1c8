"""Loss scaling for fp16, whose small gradients would otherwise round to zero."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from engine.models.freezing import NORM_STATISTICS
from engine.training.losses import OVERFLOWS, Diverged

FIRST_SCALE = 2.0**16
STEPS_BEFORE_DOUBLING = 2_000
SMALLEST_SCALE = 1e-4
"""Each overflow halves the scale, so thirty in a row take the first one below this."""


class LossScaler:
    """The rule and the kernels of torch's `GradScaler`, with all its state in fixed tensors.

    `GradScaler` also keeps each step's stage in Python, where a failed capture would leave it. The
    device itself skips a step that overflows, so nothing waits for it and a graph can hold it all.
    """

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self._scale = torch.full((), FIRST_SCALE, dtype=torch.float32, device=device)
        self._good_steps = torch.zeros((), dtype=torch.int32, device=device)
        self.state = {"loss_scale": self._scale, "good_steps": self._good_steps}
        self._statistics = [
            buffer for name, buffer in model.named_buffers() if name.endswith(NORM_STATISTICS)
        ]
        if self._statistics:
            self.state["finite_statistics"] = torch.cat([x.flatten() for x in self._statistics])

    def scaled(self, loss: Tensor) -> Tensor:
        return loss * self._scale

    def step(self, optimiser: torch.optim.Optimizer, descend: Callable[[], None]) -> None:
        """Step down the gradients of a scaled loss unless they overflowed, and adapt the scale.

        `descend` takes the optimiser's step, and finds the gradients at their true size.
        """
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        overflowed = torch.zeros_like(self._scale)
        torch._amp_foreach_non_finite_check_and_unscale_(
            gradients, overflowed, self._scale.reciprocal()
        )
        optimiser.found_inf = overflowed  # type: ignore[attr-defined]  # Fused kernels read it.
        descend()
        torch._amp_update_scale_(
            self._scale, self._good_steps, overflowed, 2.0, 0.5, STEPS_BEFORE_DOUBLING
        )
        if self._statistics:
            self._keep_statistics_finite()

    def require_progress(self) -> None:
        """Raise `Diverged` if steps overflow at any scale. It waits for the device."""
        if self._scale.item() < SMALLEST_SCALE:
            raise Diverged(OVERFLOWS)

    @torch.no_grad()
    def _keep_statistics_finite(self) -> None:
        """One overflow in a forward pass would stay in a norm's running averages for good."""
        kept = self.state["finite_statistics"]
        current = torch.cat([x.flatten() for x in self._statistics])
        kept.copy_(current.where(current.isfinite(), kept))
        parts = kept.split([x.numel() for x in self._statistics])
        shaped = [part.view_as(x) for part, x in zip(parts, self._statistics, strict=True)]
        torch._foreach_copy_(self._statistics, shaped)
