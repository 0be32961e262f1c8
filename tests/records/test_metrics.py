from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from engine.phases.per_phase import PhaseScores, per_phase
from engine.records import metrics
from engine.records.predictions import Predictions


def score(pairs, background=None):
    return SimpleNamespace(**metrics.score(Predictions(pairs, background=background)))


def pair(truth, predicted):
    return tuple(np.array(["-ABC".index(mark) - 1 for mark in text]) for text in (truth, predicted))


def f1_by_definition(truth, predicted, overlap, background):
    def runs(labels):
        groups = groupby(range(len(labels)), key=labels.__getitem__)
        return [(phase, set(frames)) for phase, frames in groups if phase != background]

    true, free, hits = runs(truth), set(range(len(truth))), 0
    for phase, frames in runs(predicted):
        ious = [(phase == p) * len(frames & f) / len(frames | f) for p, f in true]
        if ious and max(ious) >= overlap and np.argmax(ious) in free:
            free.remove(np.argmax(ious))
            hits += 1
    return 200 * hits / (len(true) + len(runs(predicted)))


def test_accuracy_is_pooled_and_also_a_mean_over_videos():
    scores = score([pair("AAAAAAAA", "AAAAAAAA"), pair("AB", "BA")])
    assert (scores.accuracy, scores.accuracy_per_video) == (80, 50)


def test_unlabelled_frames_count_nowhere():
    assert score([pair("-AA--BB", "CABCABB"), pair("--", "AB")]) == score([pair("AABB", "ABBB")])


def test_edit_compares_the_order_of_segments_without_the_background():
    assert score([pair("AABBBB", "ABBCBB")]).edit == 50
    assert score([pair("AACBBB", "CABBBC")], background=2).edit == 100


def test_an_overlap_of_exactly_the_threshold_is_a_hit():
    assert score([pair("AAAA", "AACC")], background=2).f1_50 == 100


@pytest.mark.parametrize("seed", range(40))
def test_f1_follows_its_definition(seed):
    random = np.random.default_rng(seed)
    truth, predicted = (
        np.repeat(random.integers(0, 3, 40), random.integers(1, 6, 40))[:40] for _ in range(2)
    )
    scores = score([(truth, predicted)], background=0)
    expected = [f1_by_definition(truth, predicted, k, 0) for k in (0.1, 0.25, 0.5)]
    assert [scores.f1_10, scores.f1_25, scores.f1_50] == pytest.approx(expected)


def test_per_phase_scores_come_from_the_confusion_matrix():
    counts = Predictions([pair("AAAAB-", "AAABBC")]).confusion(3)
    assert counts.tolist() == [[3, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert per_phase(counts) == [
        PhaseScores(frames=4, precision=100, recall=75, jaccard=75),
        PhaseScores(frames=1, precision=50, recall=100, jaccard=50),
        PhaseScores(frames=0, precision=None, recall=None, jaccard=None),
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(20))
def test_balanced_accuracy_equals_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth, predicted = random.choice([-1, 0, 0, 0, 2, 5], 30), random.integers(7, size=30)
    expected = 100 * balanced_accuracy_score(truth[truth >= 0], predicted[truth >= 0])
    as_images = Predictions([(truth, predicted)], is_video=False)
    as_videos = Predictions([(truth[:9], predicted[:9]), (truth[9:], predicted[9:])])
    for predictions in (as_images, as_videos):
        assert metrics.score(predictions)["balanced_accuracy"] == pytest.approx(expected)
