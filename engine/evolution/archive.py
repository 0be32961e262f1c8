"""The SPEA3 archive (Rudziński, 2015): a few non-dominated points, evenly spread."""

import numpy as np
from numpy.typing import NDArray

from engine.evolution.objectives import Array, normalise

SMALLEST = 3


def dominance(losses: Array) -> NDArray[np.bool_]:
    """Return a matrix whose [i, j] is whether row i dominates row j."""
    no_worse = np.asarray((losses[:, None] <= losses[None]).all(axis=2))
    return no_worse & ~no_worse.T


def distances(losses: Array) -> Array:
    """Return the distances between all rows, with each objective scaled by its range."""
    scaled = normalise(losses)
    return np.linalg.norm(scaled[:, None] - scaled[None], axis=2)


def strength_fitness(losses: Array) -> Array:
    """Compute SPEA2's fitness, the strengths of a row's dominators plus its density. Low wins."""
    dominates = dominance(losses)
    raw = dominates.sum(axis=1) @ dominates
    neighbour = min(int(np.sqrt(len(losses))), len(losses) - 1)
    return raw + 1 / (np.sort(distances(losses), axis=1)[:, neighbour] + 2)


def update_archive(losses: Array, held: int, cap: int) -> list[int]:
    """Choose the rows to keep. The first `held` are the archive, and the rest the population."""
    dominates = dominance(losses)
    apart = distances(losses)
    members = list(range(held))
    population = sorted(range(held, len(losses)), key=strength_fitness(losses).__getitem__)
    candidates: list[int] = []
    for row in population:
        is_repeat = any(apart[row, other] == 0 for other in members + candidates)
        if not dominates[:, row].any() and not is_repeat:
            candidates.append(row)

    def admit(row: int) -> int:
        if row in candidates:
            candidates.remove(row)
        return row

    for row in population:
        if len(members) < min(SMALLEST, cap) and all(apart[row, members] > 0):
            members.append(admit(row))

    while candidates and len(members) < cap:
        members.append(admit(_best_split(members, candidates, apart)))

    for place, member in enumerate(members):
        if candidates and dominates[:, member].any():
            members[place] = admit(min(candidates, key=apart[member].__getitem__))

    for row in candidates:
        nearest = min(members, key=apart[row].__getitem__)
        others = [member for member in members if member != nearest]
        if others and apart[row, others].min() > apart[nearest, others].min():
            members[members.index(nearest)] = row

    return [member for member in members if not dominates[:, member].any()]


def _best_split(members: list[int], candidates: list[int], apart: Array) -> int:
    """Find the candidate that most evenly splits the widest gap between nearest neighbours."""
    gaps = apart[np.ix_(members, members)] + np.diag([np.inf] * len(members))
    most_isolated = int(gaps.min(axis=1).argmax())
    ends = [members[most_isolated], members[int(gaps[most_isolated].argmin())]]
    # The farther end is nearest for a point midway between the two.
    return min(candidates, key=lambda row: apart[row, ends].max())
