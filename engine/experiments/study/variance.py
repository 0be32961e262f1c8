"""How much a difference between two variants varies with the seed, and with the test set."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

OUTLIER_LEVEL = 0.001
PRIOR_DEGREES = 4
"""The weight of the pooled variance against a variant's own, in degrees of freedom."""

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class VariancePool:
    """The variance of a paired difference, estimated from all variants that are alike in noise."""

    members: frozenset[str]
    variance: float = 0.0
    degrees: int = 0

    def moderated(self, own: float, pairs: int) -> float:
        """Shrink a variant's own variance toward the pool's, as in Smyth (2004)."""
        return (PRIOR_DEGREES * self.variance + (pairs - 1) * own) / (PRIOR_DEGREES + pairs - 1)


def pool_variance(scores: Mapping[str, Mapping[int, float]]) -> VariancePool:
    """Fit `score = variant + seed`, without the variants that are far noisier than the rest."""
    from scipy.special import fdtrc

    originals = _originals(scores)
    names = [name for name in scores if originals.get(name) == name]
    seeds = sorted({seed for name in names for seed in scores[name]})
    table = np.array([[scores[name].get(seed, np.nan) for seed in seeds] for name in names])
    if len(names) < 2:
        return VariancePool(frozenset())
    squares, degrees = _residual_squares(table)
    while len(names) > 2:
        present = ~np.isnan(table)
        # A seed that few variants share absorbs more of each one's noise.
        weights = present @ (1 - 1 / np.maximum(present.sum(axis=0), 1))
        noisiest = int(np.argmax(squares / np.maximum(weights, 0.5)))
        rest = np.delete(table, noisiest, axis=0)
        rest_squares, rest_degrees = _residual_squares(rest)
        own_degrees = degrees - rest_degrees
        if min(own_degrees, rest_degrees) < 1:
            break
        own = (squares.sum() - rest_squares.sum()) / own_degrees
        ratio = own / max(rest_squares.sum() / rest_degrees, 1e-30)
        if not fdtrc(own_degrees, rest_degrees, ratio) < OUTLIER_LEVEL / len(scores):
            break
        del names[noisiest]
        table, squares, degrees = rest, rest_squares, rest_degrees
    members = frozenset(name for name, original in originals.items() if original in names)
    return VariancePool(members, 2 * float(squares.sum()) / max(degrees, 1), degrees)


def _originals(scores: Mapping[str, Mapping[int, float]]) -> dict[str, str]:
    """Map each variant to itself, or to one with more seeds whose scores it only repeats.

    Tuning can make two variants the same. Counted twice, they would pass for a lack of noise.
    """
    originals: dict[str, str] = {}
    holders: dict[tuple[int, float], list[str]] = defaultdict(list)
    for name in sorted(filter(scores.get, scores), key=lambda name: -len(scores[name])):
        own = scores[name].items()
        twins = (x for x in holders[next(iter(own))] if own <= scores[x].items())
        originals[name] = next(twins, name)
        for pair in own if originals[name] == name else ():
            holders[pair].append(name)
    return originals


def _residual_squares(table: Floats) -> tuple[Floats, int]:
    """Each row's sum of squared residuals under `row + column`, and the degrees of freedom."""
    table = table[:, ~np.isnan(table).all(axis=0)]
    is_wide = table.shape[0] < table.shape[1]
    tall = table.T if is_wide else table
    present = ~np.isnan(tall)
    counts = present.sum(axis=1, keepdims=True)

    def centred(values: Floats) -> Floats:
        values = np.where(present, values, 0.0)
        return (values - values.sum(axis=1, keepdims=True) / counts) * present

    # Centring removes the effects along the longer side, so only a small system is left to solve.
    normal = np.diag(present.sum(axis=0)) - present.T @ (present / counts)
    effects, _, rank, _ = np.linalg.lstsq(normal, centred(tall).sum(axis=0), rcond=1e-9)
    squares = centred(tall - effects) ** 2
    return squares.sum(axis=0 if is_wide else 1), int(present.sum() - len(tall) - rank)


@dataclass(frozen=True)
class UnitNoise:
    """How the difference between two variants varies over the test images, or over whole videos."""

    units: int
    lasting: float
    """The variance over units that stays from seed to seed."""
    passing: float
    """The variance that is new with each seed. The variance over seeds has this part already."""

    @classmethod
    def of(cls, differences: Sequence[Floats]) -> Self:
        """`differences` holds, for each seed, the difference on every unit."""
        table = np.array(differences, dtype=np.float64)
        seeds, units = table.shape
        table -= table.mean(axis=1, keepdims=True)
        means = table.mean(axis=0)
        passing = float(np.square(table - means).sum()) / ((seeds - 1) * (units - 1))
        return cls(units, max(0.0, float(means.var(ddof=1)) - passing / seeds), passing)

    def variance(self, seeds: float) -> float:
        """The variance that drawing another test set would add to the mean difference.

        Among few units the estimate of `lasting` wanders as seeds are added, and some look would
        catch it low. So it is raised by the standard error that the seeds leave in it.
        """
        left = self.passing / seeds
        error = math.sqrt((4 * self.lasting * left + 2 * left**2) / (self.units - 1))
        return (self.lasting + error) / self.units
