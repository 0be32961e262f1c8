"""Selection, crossover and mutation, for genomes that are lists of anything."""

from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import Literal, TypeVar

import numpy as np

from engine.evolution.objectives import Array

T = TypeVar("T")
SelectionMethod = Literal["rank", "tournament", "roulette"]
MUTATIONS = ("parameter", "replacement", "insertion", "removal", "swap")


def selection_odds(fitness: Array, method: SelectionMethod, tournament_size: int = 3) -> Array:
    """Return each individual's chance of being drawn as a parent. Ties have equal chances."""
    ordered = np.sort(fitness)
    below = np.searchsorted(ordered, fitness, side="left")
    up_to = np.searchsorted(ordered, fitness, side="right")
    if method == "rank":
        odds = (below + 1 + up_to) / 2
    elif method == "tournament":
        # A tournament's winner is among these equals when no entrant is fitter, and not all worse.
        none_fitter = (up_to / len(fitness)) ** tournament_size
        all_worse = (below / len(fitness)) ** tournament_size
        odds = (none_fitter - all_worse) / (up_to - below)
    else:
        odds = fitness + 1e-9
    return odds / odds.sum()


def recombine(
    first: Sequence[T], second: Sequence[T], first_cuts: Sequence[int], second_cuts: Sequence[int]
) -> tuple[list[T], list[T]]:
    """Cut each parent, and give the two children alternate segments."""
    children: tuple[list[T], list[T]] = ([], [])
    segments = zip(_segments(first, first_cuts), _segments(second, second_cuts), strict=True)
    for number, (own, other) in enumerate(segments):
        children[number % 2].extend(own)
        children[1 - number % 2].extend(other)
    return children


def _segments(parent: Sequence[T], cuts: Sequence[int]) -> list[Sequence[T]]:
    return [parent[start:stop] for start, stop in pairwise([0, *cuts, len(parent)])]


def crossover(
    first: Sequence[T], second: Sequence[T], points: int, random: Random
) -> tuple[list[T], list[T]]:
    """Cross two parents at several points. The longer one is cut at the same relative depths."""
    shortest = min(len(first), len(second))
    cuts = sorted(random.sample(range(1, shortest), min(points, max(0, shortest - 1))))
    first_cuts, second_cuts = (
        [round(cut * len(parent) / shortest) for cut in cuts] for parent in (first, second)
    )
    return recombine(first, second, first_cuts, second_cuts)


def mutation_sites(length: int, rate: float, must: bool, random: Random) -> list[int]:
    """Pick each place with chance `rate`, and at least one if the genome `must` change."""
    sites = [site for site in range(length) if random.random() < rate]
    return sites or ([random.randrange(length)] if must and length else [])
