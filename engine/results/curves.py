"""Curves over epochs, from trials to arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from engine.phases.smoothing import moving_average
from engine.records.run import Trial

Values = NDArray[np.float64]
Quantity = Literal["loss", "val_loss", "val_score"]


@dataclass(frozen=True, eq=False)
class Curve:
    """A value that was not a finite number is NaN."""

    at: Values
    values: Values

    def finite(self) -> "Curve":
        kept = np.isfinite(self.values)
        return self if kept.all() else Curve(self.at[kept], self.values[kept])

    def smoothed(self, share: float) -> "Curve":
        """A centred moving average over this share of the points.

        It narrows toward the start, where a lopsided window would flatten the first steep fall.
        """
        curve = self.finite()
        reach = round(share * len(curve.at) / 2)
        if not reach:
            return curve
        values = moving_average(curve.values[:, None], 2 * reach + 1, causal=False)[:, 0]
        widths = np.arange(1, 2 * reach, 2)
        values[:reach] = np.cumsum(curve.values[: 2 * reach])[::2] / widths
        return Curve(curve.at, values.astype(float))

    def value_at(self, epoch: float | None) -> float | None:
        """The last value up to `epoch`, or the last of all. None where the curve has ended."""
        count = len(self.at) if epoch is None else np.searchsorted(self.at, epoch + 1e-9)
        if not count or (epoch is not None and epoch >= np.floor(self.at[-1]) + 1):
            return None
        return float(self.values[count - 1])


EMPTY = Curve(np.empty(0), np.empty(0))


class CurveCache:
    """Keeps each trial's losses as arrays, and converts only the points that are new."""

    def __init__(self) -> None:
        self._losses: dict[int, tuple[Trial, Curve]] = {}

    def forget(self, trial: Trial) -> None:
        """Drop the curve of a trial that starts again, since its last points are void."""
        self._losses.pop(id(trial), None)

    def curve(self, trial: Trial, quantity: Quantity) -> Curve:
        if quantity != "loss":
            at = [epoch.number for epoch in trial.epochs]
            return _curve(at, [getattr(epoch, quantity) for epoch in trial.epochs])
        known = self._losses.get(id(trial), (trial, EMPTY))[1]
        done, count = len(known.at), min(len(trial.loss_at), len(trial.losses))
        if count > done:
            new = _curve(trial.loss_at[done:count], trial.losses[done:count])
            known = Curve(np.append(known.at, new.at), np.append(known.values, new.values))
            self._losses[id(trial)] = trial, known
        return known


def _curve(at: Sequence[float], values: Sequence[float | None]) -> Curve:
    return Curve(np.array(at, dtype=float), np.array(values, dtype=float))


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """Average each point over the seeds that have reached it. They report at the same places."""
    if len(curves) < 2:
        return curves[0] if curves else EMPTY
    at = max((curve.at for curve in curves), key=len)
    sums, counts = np.zeros(len(at)), np.zeros(len(at))
    for curve in curves:
        finite = np.isfinite(curve.values)
        sums[: len(finite)] += np.where(finite, curve.values, 0)
        counts[: len(finite)] += finite
    return Curve(at, np.divide(sums, counts, out=np.full(len(at), np.nan), where=counts > 0))
