import io
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import jaccard_score, precision_recall_fscore_support

from engine.records.metrics import METRICS, score
from engine.records.predictions import Predictions, pack_predictions, read_predictions
from engine.records.units import scores_by_unit

OF_PHASES = ["precision", "recall", "phase_f1", "jaccard"]


def pair(truth, predicted):
    return tuple(np.array(["-ABC".index(mark) - 1 for mark in text]) for text in (truth, predicted))


def random_videos(count=6):
    """Videos that lack some of the phases, and predictions that add and drop others."""
    random, pairs = np.random.default_rng(0), []
    for _ in range(count):
        truth = np.repeat(random.integers(-1, 6, 6), random.integers(1, 9, 6))
        predicted = np.roll(truth, 2) % 7
        predicted[random.integers(0, len(truth), 3)] = random.integers(0, 7, 3)
        pairs.append((truth, predicted))
    return Predictions(pairs, fps=5)


def test_scores_by_phase_and_video_are_those_of_scikit_learn():
    predictions, means = random_videos(), []
    for video, (truth, predicted) in enumerate(predictions.labelled):
        held = np.unique(truth)
        *scores, _ = precision_recall_fscore_support(
            truth, predicted, labels=held, zero_division=np.nan
        )
        expected = 100 * np.array(
            [*scores, jaccard_score(truth, predicted, labels=held, average=None)]
        )
        cells = np.array([METRICS[name].by_phase(predictions)[video] for name in OF_PHASES])
        np.testing.assert_allclose(cells[:, held], expected)
        assert np.isnan(np.delete(cells, held, axis=1)).all()
        means.append(np.nanmean(expected, axis=1))
    assert [score(predictions)[x] for x in OF_PHASES] == pytest.approx(np.mean(means, axis=0))


def test_phases_are_averaged_before_videos_and_undefined_precision_is_left_out():
    scores = score(Predictions([pair("AABB", "AAAC"), pair("AAAAAAAA", "AAAAAAAA")]))
    assert scores["jaccard"] == pytest.approx(100 * ((2 / 3 + 0) / 2 + 1) / 2)
    assert scores["precision"] == pytest.approx(100 * (2 / 3 + 1) / 2)
    assert scores["recall"] == 75


@pytest.mark.parametrize(
    ("truth", "predicted", "boundary", "duration", "missed", "extra"),
    [
        ("AAAABBBB", "AAAABBBB", 0, 0, 0, 0),
        ("AAAABBBB", "AAAAAABB", 2, 2, 0, 0),
        ("AAAABBBB", "AAABBBBB", 1, 1, 0, 0),
        ("AAAABBBB", "AAAAAAAA", 4, 4, 1, 0),
        ("AAAABBBB", "AAAA----", 2, 2, 1, 0),
        # The example of the manual: the longer piece of A is its partner.
        ("A" * 10 + "B" * 10, "AAAAAABAAA" + "B" * 10, 2, 1, 0, 2),
        # A brief phase that is late by more than its length is still found.
        ("AAAABCCCCCC", "AAAAAABCCCC", 2, 4 / 3, 0, 0),
        # To miss it costs the mean length of 3, twice. A's end is off by 1, and C's start by 0.
        ("AAAABCCCC", "AAAAACCCC", (1 + 3 + 3 + 0) / 4, 2 / 3, 1, 0),
        ("AAABBBAAABBB", "AAAABBAAAABB", 4 / 6, 2, 0, 0),
        ("AAAABBBB", "CAAABBBB", 0, 1, 0, 1),
        # A gap keeps its time, and a change within it may lie anywhere there.
        ("AAAAAAB--BBBBB", "AAAAAAAAAABBBB", 4, 2, 0, 0),
        ("AAAA---BBBB", "AAAACBABBBB", 0, 0, 0, 0),
        ("AAAA---BBBB", "AAAAAAAABBB", 1, 1, 0, 0),
        ("--AAABBB--", "BBAAAABBAA", 1, 1, 0, 0),
    ],
)
def test_errors_of_time_match_cases_worked_out_on_paper(
    truth, predicted, boundary, duration, missed, extra
):
    predictions = Predictions([pair(truth, predicted)], fps=4)
    scores, [errors] = score(predictions), predictions.errors_in_frames
    assert scores["boundary_error_frames"] == 4 * scores["boundary_error"] == boundary
    assert scores["duration_error_frames"] == 4 * scores["duration_error"] == duration
    assert (errors.missed, errors.extra) == (missed, extra)


def test_the_background_is_a_phase_for_frames_but_has_no_errors():
    scores = score(Predictions([pair("CCAAAACCCC", "CCCAAACCAC")], background=2))
    assert scores["recall"] == pytest.approx(100 * (3 / 4 + 5 / 6) / 2)
    assert (scores["boundary_error_frames"], scores["duration_error_frames"]) == (0.5, 0)


def test_flicker_never_passes_for_exact_boundaries():
    truth = "A" * 20 + "B" * 20
    late, noise = pair(truth, "A" * 25 + "B" * 15), pair(truth, "AB" * 20)
    errors = [score(Predictions([x]))["boundary_error_frames"] for x in (late, noise)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("texts", [("AAA", "BBB"), ("A", "A"), ("CCC", "CAC"), ("AB", "--")])
def test_every_metric_of_video_is_always_defined(texts):
    scores = score(Predictions([pair(*texts), pair("--", "AB")], background=2, fps=1))
    assert set(scores) >= {name for name, metric in METRICS.items() if metric.needs_video}


def test_seconds_need_a_rate_which_the_file_keeps():
    timed = random_videos()
    for predictions in (timed, replace(timed, fps=None)):
        stored = read_predictions(io.BytesIO(pack_predictions({"test": predictions})), "test")
        assert score(stored) == score(predictions)
        assert ("boundary_error" in score(stored)) == (predictions is timed)


def test_frames_may_each_have_their_own_time():
    times = [np.arange(3.0), np.array([0, 4, 8, 8.5, 20])]
    predictions = Predictions([pair("AB", "AB"), pair("AABB", "AAAB")], times=times)
    assert score(predictions)["boundary_error"] == 0.25
    assert score(predictions.take(np.array([1])))["duration_error"] == 0.5


@pytest.mark.parametrize("name", ["jaccard", "edit", "boundary_error", "duration_error"])
def test_a_groups_share_of_a_score_is_the_jackknifes(name):
    pairs = [*random_videos().pairs, pair("AAA", "ABA"), pair("---", "AAA")]
    groups, metric = np.array([0, 0, 1, 2, 2, 2, 3, 4]), METRICS[name]
    predictions = Predictions(pairs, groups=groups, fps=5)
    without = np.array([metric.of(predictions.take(np.flatnonzero(groups != x))) for x in range(4)])
    expected = metric.of(predictions) + 3 * (without.mean() - without)
    np.testing.assert_allclose(scores_by_unit(metric, predictions), expected, atol=1e-4)
