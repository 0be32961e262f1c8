"""Curves over epochs, from trials to arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from engine.phases.smoothing import moving_average
from engine.records.folds import fold_lengths
from engine.records.run import Run, Trial

Values = NDArray[np.float64]
Quantity = Literal["loss", "val_loss", "val_score"]
SMOOTHING = 0.04
"""The share of its points over which a loss is averaged, unless the user asks for another."""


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


@dataclass(frozen=True, eq=False)
class Band:
    """The seeds' mean, less and plus their standard deviation, where two or more have a value."""

    at: Values
    low: Values
    high: Values

    def edges(self, *, log: bool, loss: bool) -> list[Curve]:
        """Both edges, as far as an axis should follow them.

        They may pass what any seed can have: a score of 100, or on a log scale a loss of 0.
        """
        mean = (self.low + self.high) / 2
        floor = mean / 2 if log and loss else np.minimum(mean, 0)
        high = self.high if loss else np.minimum(self.high, 100)
        return [Curve(self.at, np.maximum(self.low, floor)), Curve(self.at, high)]


def reference_variant(run: Run) -> str:
    """The variant with which the others are compared."""
    return run.reference


class CurveCache:
    """Keeps each trial's losses as arrays, and converts only the points that are new."""

    def __init__(self) -> None:
        self._losses: dict[int, tuple[Trial, Curve]] = {}

    def forget(self, trial: Trial) -> None:
        """Drop the curve of a trial that starts again, since its last points are void."""
        self._losses.pop(id(trial), None)

    def curve(self, trial: Trial, quantity: Quantity) -> Curve:
        """With folds it is their mean, so that a seed has one curve."""
        return mean_curve([fold for fold in self.folds(trial, quantity) if len(fold.at)])

    def folds(self, trial: Trial, quantity: Quantity) -> list[Curve]:
        """A curve for each fold, over its own epochs, since each trains a new network."""
        whole, ends = self._whole(trial, quantity), list(accumulate(fold_lengths(trial)))[:-1]
        if not ends:
            return [whole]
        cuts = np.searchsorted(whole.at, ends, side="right")
        parts = zip([0, *ends], np.split(whole.at, cuts), np.split(whole.values, cuts), strict=True)
        # Rounding makes the folds' points coincide, as they did before they were numbered on.
        return [Curve((at - start).round(5), values) for start, at, values in parts]

    def _whole(self, trial: Trial, quantity: Quantity) -> Curve:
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
    """Average each point over the seeds that have reached it."""
    if len(curves) < 2:
        return curves[0] if curves else EMPTY
    at = max(curves, key=lambda curve: curve.at[-1] if len(curve.at) else -np.inf).at
    values = _values_at(at, curves)
    return Curve(at, _sum_over(values, np.isfinite(values).sum(axis=0)))


def seed_band(curves: Sequence[Curve], smoothing: float) -> Band:
    """The spread of the seeds about their mean, once each is smoothed as that mean is."""
    mean = mean_curve(curves)
    deviations = []
    for values in _values_at(mean.at, curves):
        own = Curve(mean.at, values - mean.values).finite()
        # A seed that is still training gets a window as many points wide as the others'.
        deviations.append(own.smoothed(min(0.5, smoothing * len(mean.at) / max(1, len(own.at)))))
    centre = mean.smoothed(smoothing)
    with np.errstate(over="ignore"):
        squares = _values_at(centre.at, deviations) ** 2
    spread = np.sqrt(_sum_over(squares, np.isfinite(squares).sum(axis=0) - 1))
    kept = np.isfinite(spread)
    return Band(centre.at[kept], (centre.values - spread)[kept], (centre.values + spread)[kept])


def _values_at(at: Values, curves: Sequence[Curve]) -> Values:
    """A row for each curve, with NaN beyond its ends. Seeds may differ in their steps per epoch."""
    values = np.full((len(curves), len(at)), np.nan)
    for row, curve in zip(values, curves, strict=True):
        if len(curve.at):
            row[:] = np.interp(at, curve.at, curve.values, left=np.nan, right=np.nan)
    return values


def _sum_over(values: Values, divisors: NDArray[np.intp]) -> Values:
    """Sum each column's finite values and divide, or give NaN where the divisor is not positive."""
    sums = values.sum(axis=0, where=np.isfinite(values))
    return np.asarray(sums / np.where(divisors > 0, divisors, np.nan))
