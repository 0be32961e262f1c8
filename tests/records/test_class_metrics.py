import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from engine.data.class_counts import ClassCounts
from engine.data.partition import Partition
from engine.experiments.study.statistics import Evidence, Rules, compare
from engine.records.metrics import METRICS, score
from engine.records.predictions import Predictions, pack_predictions, pool_folds, read_predictions
from engine.records.units import scores_by_unit
from engine.spec import names


def drawn(seed, classes, count=90, groups=None):
    """Uneven classes, and probabilities so coarse that many are tied."""
    random = np.random.default_rng(seed)
    shares = 0.6 ** np.arange(classes)
    truth = random.choice(classes, count, p=shares / shares.sum())
    truth[: 2 * classes] = np.arange(2 * classes) % classes
    weights = random.integers(1, 5, (count, classes)) + 2 * np.eye(classes)[truth]
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    pair = truth, probabilities.argmax(axis=1)
    owners = None if groups is None else np.arange(count) % groups
    return Predictions([pair], False, None, probabilities, np.arange(count), owners)


@settings(max_examples=20)
@given(seed=st.integers(0, 999), classes=st.integers(2, 9))
def test_every_score_of_images_is_scikit_learns(seed, classes):
    predictions = drawn(seed, classes)
    (truth, predicted), said = predictions.pooled, predictions.probabilities
    ranked = said[:, 1] if classes == 2 else said
    expected = {
        "accuracy": 100 * reference.accuracy_score(truth, predicted),
        "balanced_accuracy": 100 * reference.balanced_accuracy_score(truth, predicted),
        "macro_f1": 100 * reference.f1_score(truth, predicted, average="macro"),
        "auc": 100 * reference.roc_auc_score(truth, ranked, multi_class="ovr"),
        "log_loss": reference.log_loss(truth, said),
    }
    if classes > 5:
        expected["top5"] = 100 * reference.top_k_accuracy_score(truth, said, k=5)
    assert score(predictions) == pytest.approx(expected)


def test_one_class_has_no_auc_and_labels_alone_have_no_log_loss():
    predictions = drawn(0, 3)
    assert "auc" not in score(predictions.take(np.flatnonzero(predictions.pooled[0] == 0)))
    assert "log_loss" not in score(Predictions(predictions.pairs, is_video=False))


def test_a_spec_may_name_every_metric_that_predictions_give():
    assert set(names.METRICS) == {name for name, metric in METRICS.items() if metric.function}


def test_guessing_the_commonest_class_scores_its_share_and_chance_on_the_rest():
    labels, roles = np.array([1, 1, 1, 0, 0] + [1] * 5 + [0]), np.repeat([0, 1, 2], [4, 1, 6])
    guess = ClassCounts(Partition(roles[None]), ["a", "b"], labels).fields()["guess"]
    assert guess.label == 1
    assert guess.test["accuracy"] == pytest.approx(100 * 5 / 6)
    assert (guess.test["balanced_accuracy"], guess.test["auc"]) == (50, 50)


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "auc", "top5", "log_loss"])
def test_the_units_of_grouped_images_are_the_jackknife_over_groups(name):
    metric, predictions = METRICS[name], drawn(1, 7, count=100, groups=9)
    rests = [predictions.take(np.flatnonzero(predictions.groups != x)) for x in range(9)]
    without = np.array([metric.of(rest) for rest in rests])
    units = scores_by_unit(metric, predictions)
    assert units.mean() == pytest.approx(metric.of(predictions), rel=1e-5)
    assert units.var(ddof=1) / 9 == pytest.approx(8 * without.var(), rel=1e-3)


def test_blocks_of_many_images_give_the_variance_of_a_mean_of_recalls():
    predictions = drawn(2, 3, count=4000)
    truth, predicted = predictions.pooled
    right = [predicted[truth == label] == label for label in range(3)]
    expected = sum((100 / 3) ** 2 * each.var() / len(each) for each in right)
    units = scores_by_unit(METRICS["balanced_accuracy"], predictions)
    assert units.var(ddof=1) / len(units) == pytest.approx(expected, rel=0.25)


def test_folds_pool_to_the_whole_in_its_order_and_survive_their_file():
    whole = drawn(3, 4, groups=10)
    pooled = pool_folds([whole.take(np.flatnonzero(whole.groups % 3 == x)) for x in range(3)])
    stored = read_predictions(io.BytesIO(pack_predictions({"test": pooled})), "test")
    assert score(stored) == score(whole)
    assert stored.examples.tolist() == list(range(90))
    assert np.array_equal(stored.folds, stored.groups % 3)


def test_a_lower_log_loss_is_better():
    scores = {"b": {0: 0.50, 1: 0.51, 2: 0.52}, "v": {0: 0.40, 1: 0.411, 2: 0.419}}
    rules = Rules(0.01, 3, 1e-5, METRICS["log_loss"].sign)
    found = compare({name: Evidence(own) for name, own in scores.items()}, "b", rules)["v"]
    assert (found.verdict, found.delta) == ("better", pytest.approx(-0.1))
