import numpy as np
import pytest

from engine.evolution.archive import dominance, strength_fitness, update_archive


def on_a_line(*places):
    return np.array([[place, 1 - place] for place in places], dtype=float)


def test_raw_fitness_sums_the_strengths_of_a_points_dominators():
    chain_and_outsider = np.array([[1.0, 1], [2, 2], [3, 3], [0, 9]])
    assert np.floor(strength_fitness(chain_and_outsider)).tolist() == [0, 2, 3, 0]


def test_a_free_place_goes_to_the_candidate_that_splits_the_widest_gap():
    kept = update_archive(on_a_line(0, 0.1, 1, 0.12, 0.55, 0.95), held=3, cap=4)
    assert 4 in kept and len(kept) == 4


def test_a_dominated_member_gives_way_to_its_nearest_candidate():
    losses = np.vstack([on_a_line(0, 0.5, 1), [[0.4, 0.4]]])
    assert update_archive(losses, held=3, cap=3) == [0, 3, 2]


@pytest.mark.parametrize(("newcomer", "kept"), [(0.4, [0, 3, 2]), (0.08, [0, 1, 2])])
def test_a_full_archive_takes_only_what_spreads_it_out(newcomer, kept):
    assert update_archive(on_a_line(0, 0.1, 1, newcomer), held=3, cap=3) == kept


def test_the_archive_stays_non_dominated_distinct_and_within_its_cap():
    random = np.random.default_rng(0)
    archive = np.empty((0, 3))
    for _ in range(100):
        losses = np.vstack([archive, random.integers(0, 30, (10, 3))])
        archive = losses[update_archive(losses, len(archive), cap=5)]
        assert 1 <= len(archive) == len(np.unique(archive, axis=0)) <= 5
        assert not dominance(archive).any()
