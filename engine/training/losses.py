"""Reporting the training loss without waiting for the device at every step."""

import math
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from engine.records.events import Event, LossesSeen

POINTS_IN_A_CURVE = 400
SECONDS_BETWEEN_REPORTS = 0.5
OVERFLOWS = "step after step overflowed in fp16; try a lower train.lr, or train.precision=fp32"


class Diverged(Exception):
    """The loss is no longer a number."""


class LossReporter:
    """Averages losses over short stretches of steps, so that a curve's length is bounded."""

    def __init__(
        self,
        trial: str,
        send: Callable[[Event], None],
        steps_per_epoch: int,
        epochs: int,
        *,
        skips_overflows: bool = False,
    ) -> None:
        """With `skips_overflows`, a loss that is not finite belongs to a step that was skipped."""
        self._skips_overflows = skips_overflows
        self._trial, self._send, self._steps_per_epoch = trial, send, steps_per_epoch
        # Even a very long trial moves on the screen several times an epoch.
        longest = max(1, steps_per_epoch // 8)
        self._stretch = min(longest, math.ceil(steps_per_epoch * epochs / POINTS_IN_A_CURVE))
        self._open: list[Tensor] = []
        self._points: list[tuple[float, int, Tensor]] = []
        self._next_report = 0.0
        self._epoch_sum, self._epoch_steps = 0.0, 0

    def add(self, loss: Tensor, steps_done: int) -> None:
        self._open.append(loss)
        ends_epoch = steps_done % self._steps_per_epoch == 0
        if len(self._open) == self._stretch or ends_epoch or steps_done == 1:
            at = steps_done / self._steps_per_epoch
            self._points.append((at, len(self._open), self._mean(torch.stack(self._open))))
            self._open = []
            if ends_epoch or time.monotonic() >= self._next_report:
                self._report()

    def take_epoch_mean(self) -> float:
        if not self._epoch_steps:
            raise Diverged(OVERFLOWS)
        mean = self._epoch_sum / self._epoch_steps
        self._epoch_sum, self._epoch_steps = 0.0, 0
        return mean

    def _mean(self, losses: Tensor) -> Tensor:
        if self._skips_overflows:
            return losses.where(losses.isfinite(), math.nan).nanmean()
        return losses.mean()

    def _report(self) -> None:
        places, counts, means = zip(*self._points, strict=True)
        losses: Sequence[float] = torch.stack(means).tolist()
        self._points = []
        self._next_report = time.monotonic() + SECONDS_BETWEEN_REPORTS
        if self._skips_overflows:
            kept = [x for x in zip(places, counts, losses, strict=True) if math.isfinite(x[2])]
            if not kept:
                return
            places, counts, losses = zip(*kept, strict=True)
        self._epoch_steps += sum(counts)
        self._epoch_sum += sum(loss * count for loss, count in zip(losses, counts, strict=True))
        at = [round(place, 5) for place in places]
        self._send(LossesSeen(trial=self._trial, at=at, losses=[float(f"{x:.5g}") for x in losses]))
        for place, loss in zip(places, losses, strict=True):
            if not math.isfinite(loss):
                raise Diverged(
                    f"the loss became {loss} in epoch {math.ceil(place)}; try a lower train.lr"
                )
