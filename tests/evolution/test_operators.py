import itertools
from collections import Counter
from random import Random

import numpy as np
import pytest

from engine.evolution.operators import crossover, mutation_sites, recombine, selection_odds


def test_the_papers_crossover_example():
    first = ["Conv 32 3x3", "DenseBlock 4 12 4", "SEBlock 16", "SCConv 64 3x3"]
    second = ["Conv 64 5x5", "SCConv 32 3x3", "SEBlock 8", "DenseBlock 6 16 4"]
    printed = (
        ["Conv 32 3x3", "SCConv 32 3x3", "SEBlock 16", "DenseBlock 6 16 4"],
        ["Conv 64 5x5", "DenseBlock 4 12 4", "SEBlock 8", "SCConv 64 3x3"],
    )
    assert recombine(first, second, [1, 2, 3], [1, 2, 3]) == printed
    assert crossover(first, second, 3, Random(0)) == printed


def test_crossover_of_unequal_parents_hands_on_every_block_once():
    random = Random(0)
    for short, long, points in itertools.product(range(1, 6), range(1, 12), (1, 2, 5)):
        first, second = list(range(short)), list(range(100, 100 + long))
        one, other = crossover(first, second, points, random)
        assert sorted(one + other) == first + second


def test_rank_selection_follows_rank_and_roulette_follows_fitness():
    fitness = np.array([0.9, 0.1, 0.25, 0.25])
    assert selection_odds(fitness, "rank") == pytest.approx(np.array([4, 1, 2.5, 2.5]) / 10)
    assert selection_odds(fitness, "roulette") == pytest.approx(fitness / 1.5)


def test_tournament_odds_are_those_of_playing_every_tournament():
    fitness = np.array([0.3, 0.9, 0.1, 0.5])
    entrants = itertools.product(range(4), repeat=3)
    wins = Counter(max(group, key=fitness.__getitem__) for group in entrants)
    assert selection_odds(fitness, "tournament", 3) == pytest.approx(
        [wins[n] / 64 for n in range(4)]
    )


def test_the_mutation_rate_applies_to_each_block():
    random = Random(0)
    assert len(mutation_sites(100_000, 0.055, False, random)) == pytest.approx(5_500, rel=0.05)
    assert mutation_sites(5, 0, False, random) == []
    assert len(mutation_sites(5, 0, True, random)) == 1
