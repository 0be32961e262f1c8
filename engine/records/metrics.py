"""Every metric, each defined once. A new one in `METRICS` reaches records, JSON and tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from engine.base.text import MISSING, compact
from engine.records.predictions import Pair, Predictions

Option = TypeVar("Option")


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    heading: str
    """A short label for a column of figures."""
    function: Callable[[Predictions], float] | None = None
    """It computes the metric. A cost that is measured on the network itself has none."""
    unit: str = "%"
    higher_is_better: bool = True
    ideal: float = 100.0
    format: Callable[[float], str] = "{:.2f}".format
    needs_video: bool = False

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def text(self, value: float | None) -> str:
        return MISSING if value is None else self.format(value)

    def best(
        self, options: Iterable[Option], validation: Callable[[Option], float | None]
    ) -> Option | None:
        """Choose the option with the best score on validation data, and of equals the first.

        Every epoch, decoder, seed, variant and finalist is chosen here.
        """
        sign = 1 if self.higher_is_better else -1
        scored = [(sign * score, x) for x in options if (score := validation(x)) is not None]
        return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _accuracy(predictions: Predictions) -> float:
    truth, predicted = predictions.pooled
    right = np.count_nonzero(truth == predicted)
    # The two round differently, and a resumed trial must tie with its stored epochs.
    return 100 * (right / len(truth)) if predictions.is_video else 100 * right / len(truth)


def _balanced_accuracy(predictions: Predictions) -> float:
    """The mean recall over the classes that the truth holds."""
    truth, predicted = predictions.pooled
    counts, right = np.bincount(truth), np.bincount(truth, weights=truth == predicted)
    return 100 * float(np.mean(right[counts > 0] / counts[counts > 0]))


def _accuracy_per_video(predictions: Predictions) -> float:
    return 100 * float(np.mean([np.mean(x == y) for x, y in predictions.labelled]))


def _edit(predictions: Predictions) -> float:
    orders = ([[x.phase for x in side] for side in pair] for pair in predictions.segments)
    return 100 * float(np.mean([Levenshtein.normalized_similarity(*pair) for pair in orders]))


def _f1(overlap: int, per_video: bool, predictions: Predictions) -> float:
    """The segmental F1 at an IoU of `overlap` percent. It is 100 if neither side has segments."""
    hits = [np.count_nonzero(each >= overlap) for each in predictions.overlaps]
    counts = [len(truth) + len(predicted) for truth, predicted in predictions.segments]
    pairs = zip(hits, counts, strict=True) if per_video else [(sum(hits), sum(counts))]
    return 100 * float(np.mean([2 * hit / count if count else 1.0 for hit, count in pairs]))


def _on_video(name: str, label: str, function: Callable[[Predictions], float]) -> Metric:
    return Metric(name, label, label, function, needs_video=True)


def _cost(name: str, label: str, heading: str, unit: str = "") -> Metric:
    form = "{:.3f}".format if unit else compact
    return Metric(name, label, heading, None, unit, higher_is_better=False, ideal=0, format=form)


ACCURACY = Metric("accuracy", "accuracy", "accuracy", _accuracy)
_DEFINITIONS = [
    ACCURACY,
    Metric("balanced_accuracy", "balanced accuracy", "balanced", _balanced_accuracy),
    _on_video("accuracy_per_video", "accuracy by video", _accuracy_per_video),
    _on_video("edit", "edit", _edit),
    *(
        _on_video(f"f1_{k}{'_per_video' * by}", f"F1@{k}{' by video' * by}", partial(_f1, k, by))
        for k in (10, 25, 50)
        for by in (False, True)
    ),
    _cost("latency_ms", "latency", "ms", "ms"),
    _cost("memory_mb", "peak memory", "MB", "MB"),
    _cost("params", "parameters", "params"),
    _cost("flops", "multiply-adds", "MACs"),
    Metric("robustness", "accuracy under attack", "robust %", format="{:.1f}".format),
    Metric("scaled_accuracy_change", "accuracy gained when scaled", "Δ acc", unit="points",
           format="{:+.1f}".format),
    Metric("scaled_cost_change", "latency added when scaled", "Δ ms %", higher_is_better=False,
           ideal=-100, format="{:+.0f}".format),
]  # fmt: skip
METRICS = {metric.name: metric for metric in _DEFINITIONS}


def score(predictions: Predictions) -> dict[str, float]:
    """Compute every metric that applies to these predictions."""
    return {
        name: float(metric.function(predictions))
        for name, metric in METRICS.items()
        if metric.function and (predictions.is_video or not metric.needs_video)
    }


def accuracy_by_unit(predictions: Predictions) -> NDArray[np.float32]:
    """What each image, or each whole video, contributes to the accuracy. The mean is the accuracy.

    A long video moves the accuracy over frames more than a short one, so its share follows from
    how the score changes without it. These are the jackknife's pseudo-values.
    """
    if not predictions.is_video:
        return 100 * np.equal(*predictions.pooled).astype(np.float32)
    right = np.array([np.count_nonzero(np.equal(*pair)) for pair in predictions.labelled])
    frames = np.array([len(truth) for truth, _ in predictions.labelled])
    without = (right.sum() - right) / np.maximum(1, frames.sum() - frames)
    shares = right.sum() / frames.sum() + (len(frames) - 1) * (without.mean() - without)
    return (100 * shares).astype(np.float32)


def video_accuracy(pair: Pair) -> float | None:
    """The accuracy on one video, or None if it has no labels."""
    predictions = Predictions([pair])
    return _accuracy(predictions) if predictions.labelled else None


def main_metrics(names: Iterable[str]) -> list[Metric]:
    """The metrics among `names` that tables show, which leaves out the means over videos."""
    wanted = {name for name in names if not name.endswith("_per_video")}
    return [metric for name, metric in METRICS.items() if name in wanted]
