import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hsx as api
from benchmarks import verdicts as simulated
from engine.experiments.study import statistics
from engine.experiments.study.statistics import Evidence, Rules, compare
from engine.experiments.study.variance import UnitNoise, pool_variance
from engine.records.metrics import ACCURACY, score
from engine.records.predictions import Predictions
from engine.records.units import scores_by_unit

RULES = Rules(margin=1.0, max_seeds=10, resolution=0.01)


def judged(baseline, variant, rules=RULES, **more):
    evidence = {"b": Evidence(dict(enumerate(baseline))), "v": Evidence(dict(enumerate(variant)))}
    return compare(evidence | more, "b", rules)["v"]


def on_units(table):
    return Evidence(dict(enumerate(table.mean(axis=1))), units=dict(enumerate(table)))


def test_one_variants_interval_is_the_paired_t_interval_at_this_looks_share_of_the_error():
    variant, baseline = [84.9, 85.3, 84.1, 85.0], [84.2, 84.5, 83.9, 84.0]
    expected = stats.ttest_rel(variant, baseline).confidence_interval(1 - 0.05 / (8 + 4**2 / 64))
    assert judged(baseline, variant).interval == pytest.approx(expected)


@pytest.mark.parametrize(("seeds", "verdict"), [(1, None), (2, "inconclusive")])
def test_under_three_seeds_give_a_difference_but_no_interval(seeds, verdict):
    found = judged([10.0] * seeds, [90.0] * seeds)
    assert (found.delta, found.interval, found.verdict) == (80.0, None, verdict)
    assert found.wants_seed


def test_only_seeds_that_both_finished_are_paired():
    [found] = api.verdicts({"b": {0: 80, 2: 81, 3: 1}, "v": {0: 81, 1: 99, 2: 83}}).values()
    assert (found.pairs, found.delta) == (2, 1.5)


def test_equal_differences_of_one_test_image_prove_nothing():
    assert judged([90, 92, 91], [91, 93, 92], Rules(1.0, 10, 1.0)).verdict == "inconclusive"


@given(st.lists(st.tuples(*[st.floats(0, 100)] * 3), min_size=3, max_size=8), st.floats(0, 50))
def test_the_verdict_always_agrees_with_the_interval(seeds, margin):
    baseline, variant, third = zip(*seeds, strict=True)
    found = judged(baseline, variant, Rules(margin, 10, 0.01), t=Evidence(dict(enumerate(third))))
    low, high = found.interval
    within = "equivalent" if -margin < low and high < margin else "inconclusive"
    assert low < found.delta < high
    assert found.verdict == ("better" if low > 0 else "worse" if high < 0 else within)


@pytest.mark.parametrize(("shift", "verdict"), [(5, "unstable"), (0, "unstable"), (-5, "worse")])
def test_the_surviving_seeds_can_only_prove_a_variant_worse(shift, verdict):
    baseline = [80.0, 80.2, 79.9, 80.1, 80.0]
    variant = [80.1 + shift, 80.1 + shift, math.nan, 80.0 + shift, 80.1 + shift]
    [found] = api.verdicts({"baseline": baseline, "mine": variant}).values()
    assert (found.verdict, found.wants_seed) == (verdict, False)


@pytest.mark.parametrize("shape", [(3, 9), (9, 4)])
def test_the_pooled_variance_is_that_of_a_least_squares_fit_with_gaps(shape):
    random = np.random.default_rng(1)
    cells = [cell for cell in np.ndindex(shape) if cell[1] < 3 or random.random() < 0.6]
    scores = random.normal(80, 1, len(cells))
    design = np.array([[*np.eye(shape[0])[row], *np.eye(shape[1])[seed]] for row, seed in cells])
    effects, _, rank, _ = np.linalg.lstsq(design, scores)
    table = {str(row): {} for row in range(shape[0])}
    for (row, seed), value in zip(cells, scores, strict=True):
        table[str(row)][seed] = value
    pool = pool_variance(table)
    assert pool.degrees == len(cells) - rank
    assert pool.variance == pytest.approx(
        2 * np.sum((scores - design @ effects) ** 2) / pool.degrees
    )


def test_a_wildly_noisy_variant_does_not_widen_the_others():
    scores = np.random.default_rng(0).normal(80, 0.2, (5, 6))
    scores[3] += [0, -30, 0, 0, -20, 0]
    assert pool_variance({str(n): dict(enumerate(x)) for n, x in enumerate(scores)}).members == set(
        "0124"
    )


def test_copies_of_the_baseline_do_not_narrow_another_variants_interval():
    baseline, mine = [85.0, 85.4, 84.8], [86.3, 86.2, 86.3]
    alone = api.verdicts({"baseline": baseline, "mine": mine})["mine"]
    found = api.verdicts({"baseline": baseline, "mine": mine, "a": baseline, "b": baseline})
    assert found["mine"].interval[0] < alone.interval[0]


def test_the_noise_over_units_is_split_into_what_lasts_and_what_passes():
    random = np.random.default_rng(0)
    noise = UnitNoise.of(random.normal(0, 2, 20_000) + random.normal(0, 5, (4, 20_000)))
    assert (noise.lasting, noise.passing) == pytest.approx((4, 25), rel=0.06)


def test_the_shares_of_videos_average_to_the_accuracy_and_a_long_one_weighs_more():
    def video(frames, wrong):
        return np.zeros(frames, int), (np.arange(frames) < wrong).astype(int)

    predictions = Predictions([video(100, 50), video(10, 5), video(100, 0), video(100, 0)])
    shares = scores_by_unit(ACCURACY, predictions)
    assert shares.mean() == pytest.approx(score(predictions)["accuracy"])
    assert shares[0] < shares[1] < shares[2] == shares[3]


def test_seeds_stop_where_the_test_set_is_the_limit():
    random = np.random.default_rng(0)
    baseline = 80 + random.normal(0, 0.3, (3, 8))
    variant = baseline + random.normal(0, 0.3, (3, 8)) + [9, -8, 7, -6, 5, -4, 3, 2]
    found = compare({"b": on_units(baseline), "v": on_units(variant)}, "b", RULES)["v"]
    assert (found.verdict, found.covers) == ("inconclusive", "seeds and test set")
    assert (found.test_set_limits, found.wants_seed, found.seeds_needed) == (True, False, None)


def test_the_seeds_said_to_be_needed_settle_the_question_about_four_times_in_five():
    rules, random = Rules(0.0, 1000, 0.001), np.random.default_rng(0)
    needed = judged([0] * 3, [1.5, -0.5, 0.5], rules).seeds_needed  # mean 0.5, deviation 1
    again = [judged([0] * needed, random.normal(0.5, 1, needed), rules) for _ in range(500)]
    assert np.mean([x.verdict == "better" for x in again]) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("draw", "rate"),
    [
        (simulated.normal, 0.05),
        (partial(simulated.normal, effects=[1, -1, 1, -1, 1]), 0.05),
        (partial(simulated.normal, step=0.5), 0.05),
        (partial(simulated.normal, noisy=1), 0.07),
        (simulated.images, 0.05),
        (simulated.videos, 0.05),
    ],
    ids=["no effects", "at the margin", "coarse", "one noisy", "1,000 images", "ten videos"],
)
def test_few_studies_ever_show_a_false_verdict_when_looked_at_after_every_seed(
    draw, rate, monkeypatch
):
    monkeypatch.setattr(statistics, "MOST_SEEDS", 0)  # Not under test, and much of the time.
    studies = 300
    # The simulation has noise of its own: this is the most that the true rate would give.
    most = stats.binom.ppf(0.95, studies, rate) / studies
    assert simulated.false_share(draw, studies, seeds=12) <= most


def test_seeds_alone_would_make_false_claims_about_new_videos():
    assert simulated.false_share(simulated.without_units(simulated.videos), 40, seeds=12) > 0.2


def test_nearly_all_variants_settle_in_few_trainings():
    trainings, settled, _ = simulated.effort(studies=200)
    assert trainings <= 52
    assert settled >= 0.95
