import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from engine.experiments.study import statistics
from engine.experiments.study.statistics import compare


def by_seed(scores):
    return dict(enumerate(scores))


def test_the_interval_is_the_paired_t_interval_at_a_share_of_the_error_rate():
    variant, baseline = [84.9, 85.3, 84.1, 85.0], [84.2, 84.5, 83.9, 84.0]
    found = compare(by_seed(variant), by_seed(baseline), family=5, resolution=0.01)
    assert found.interval == pytest.approx(
        stats.ttest_rel(variant, baseline).confidence_interval(0.99)
    )
    assert found.delta == pytest.approx(0.675)


def test_one_seed_gives_a_difference_but_no_verdict():
    found = compare({0: 90.0}, {0: 10.0}, family=1, resolution=0.01)
    assert (found.delta, found.interval, found.verdict) == (80.0, None, None)


def test_only_seeds_that_both_finished_are_paired():
    found = compare({0: 81.0, 1: 99.0, 2: 83.0}, {0: 80.0, 2: 81.0, 3: 1.0}, 1, 0.01)
    assert (found.pairs, found.delta) == (2, 1.5)


def test_two_equal_differences_of_one_test_image_prove_nothing():
    assert (
        compare({0: 91.0, 1: 93.0}, {0: 90.0, 1: 92.0}, 1, resolution=1).verdict == "inconclusive"
    )


@given(st.lists(st.tuples(st.floats(0, 100), st.floats(0, 100)), min_size=2, max_size=8))
def test_the_verdict_always_agrees_with_the_interval(pairs):
    found = compare(*map(by_seed, zip(*pairs, strict=True)), family=3, resolution=0.01)
    low, high = found.interval
    assert low < found.delta < high
    assert (found.verdict == "better", found.verdict == "worse") == (low > 0, high < 0)


@pytest.mark.parametrize(
    ("seeds", "spreads", "step"),
    [(3, [1] * 6, 0.01), (5, [1, 0.1, 0.3, 1, 3, 10], 0.01), (2, [0.5] * 4, 1)],
    ids=["equal variances", "unequal variances", "coarse scores"],
)
def test_with_no_true_effect_at_most_one_study_in_twenty_gets_a_verdict(
    seeds, spreads, step, monkeypatch
):
    monkeypatch.setattr(statistics, "MOST_SEEDS", 0)  # Not under test, and most of the time.
    random, studies = np.random.default_rng(0), 4000
    noise = random.normal(size=(studies, len(spreads), seeds)) * np.array(spreads)[:, None]
    scores = np.round((80 + random.normal(size=(studies, 1, seeds)) + noise) / step) * step
    false_alarms = sum(
        any(
            compare(by_seed(own), by_seed(baseline), len(variants), step).verdict != "inconclusive"
            for own in variants
        )
        for baseline, *variants in scores.tolist()
    )
    # The simulation has noise of its own: this is the most that a true rate of 5% would give.
    assert false_alarms <= stats.binom.ppf(0.99, studies, 0.05)


def test_the_seeds_said_to_be_needed_settle_the_question_about_four_times_in_five():
    differences = np.array([1.5, -0.5, 0.5])  # mean 0.5, deviation 1
    needed = compare(by_seed(differences), by_seed([0] * 3), 1, 0.01).seeds_needed
    simulated = np.random.default_rng(0).normal(0.5, 1, (4000, needed))
    assert (stats.ttest_1samp(simulated, 0, axis=1).pvalue < 0.05).mean() == pytest.approx(
        0.8, abs=0.04
    )
