"""Every metric, each defined once. A new one in `METRICS` reaches records, JSON and tables."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from engine.base.text import MISSING, compact
from engine.records.predictions import Pair, Predictions
from engine.records.segments import UNLABELLED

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
    needs_probabilities: bool = False
    fewest_classes: int = 2
    """It is computed only for data with at least this many classes."""
    point: float = 1.0
    """What one point of a margin is worth, in its unit."""
    terms: Callable[[Predictions], NDArray[np.floating]] | None = None
    """If it is a mean over the labelled images or frames, the value of each."""
    is_mean_over_classes: bool = False

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def text(self, value: float | None) -> str:
        return MISSING if value is None else self.format(value)

    @property
    def sign(self) -> int:
        """The factor that makes a better score a higher one."""
        return 1 if self.higher_is_better else -1

    def of(self, predictions: Predictions) -> float | None:
        """Compute it, or return None if it does not apply or these labels leave it undefined."""
        if self.function is None or (self.needs_video and not predictions.is_video):
            return None
        known = predictions.probabilities
        if self.needs_probabilities and (known is None or known.shape[1] < self.fewest_classes):
            return None
        value = float(self.function(predictions))
        return value if math.isfinite(value) else None

    def best(
        self, options: Iterable[Option], validation: Callable[[Option], float | None]
    ) -> Option | None:
        """Choose the option with the best score on validation data, and of equals the first.

        Every epoch, decoder, seed, variant and finalist is chosen here.
        """
        scored = [(self.sign * own, x) for x in options if (own := validation(x)) is not None]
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


def _macro_f1(predictions: Predictions) -> float:
    """The mean F1 over the classes that are true or predicted somewhere."""
    truth, predicted = predictions.pooled
    totals = np.bincount(np.concatenate([truth, predicted[predicted != UNLABELLED]]))
    right = np.bincount(truth[truth == predicted], minlength=len(totals))
    return 100 * float(np.mean(2 * right[totals > 0] / totals[totals > 0]))


def _auc(predictions: Predictions) -> float:
    """The mean area under the ROC curve of each class that the truth holds, against the rest."""
    truth, probabilities = predictions.pooled[0], predictions.pooled_probabilities
    present = np.unique(truth)
    if len(present) < 2:
        return math.nan
    areas = []
    # Two classes have one curve, and rounding would only blur it differently for each.
    for label in present[1:] if probabilities.shape[1] == 2 else present:
        scores, is_own = probabilities[:, label], truth == label
        own, rest = scores[is_own], np.sort(scores[~is_own])
        beaten = rest.searchsorted(own, "left") + rest.searchsorted(
            own, "right"
        )  # Ties count half.
        areas.append(beaten.mean() / (2 * len(rest)))
    return 100 * float(np.mean(areas))


def _right(predictions: Predictions) -> NDArray[np.floating]:
    return 100.0 * np.equal(*predictions.pooled)


def _in_top_five(predictions: Predictions) -> NDArray[np.floating]:
    """Of classes that are equally likely, the later one ranks higher, as in scikit-learn."""
    truth, probabilities = predictions.pooled[0][:, None], predictions.pooled_probabilities
    own = np.take_along_axis(probabilities, truth, axis=1)
    is_later = np.arange(probabilities.shape[1]) > truth
    return 100.0 * (np.where(is_later, probabilities >= own, probabilities > own).sum(axis=1) < 5)


def _log_losses(predictions: Predictions) -> NDArray[np.floating]:
    truth = predictions.pooled[0]
    own = predictions.pooled_probabilities[np.arange(len(truth)), truth].astype(np.float64)
    return -np.log(np.maximum(own, np.finfo(np.float64).eps))


def _mean(terms: Callable[[Predictions], NDArray[np.floating]], predictions: Predictions) -> float:
    return float(terms(predictions).mean())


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


ACCURACY = Metric("accuracy", "accuracy", "accuracy", _accuracy, terms=_right)
_DEFINITIONS = [
    ACCURACY,
    Metric("balanced_accuracy", "balanced accuracy", "balanced", _balanced_accuracy,
           is_mean_over_classes=True),
    Metric("macro_f1", "macro-F1", "macro-F1", _macro_f1, is_mean_over_classes=True),
    Metric("auc", "AUC", "AUC", _auc, needs_probabilities=True),
    Metric("top5", "top-5 accuracy", "top-5", partial(_mean, _in_top_five), terms=_in_top_five,
           needs_probabilities=True, fewest_classes=6),
    Metric("log_loss", "log loss", "log loss", partial(_mean, _log_losses), terms=_log_losses,
           needs_probabilities=True, unit="", higher_is_better=False, ideal=0, point=0.01,
           format="{:.4f}".format),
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
    return {k: x for k, metric in METRICS.items() if (x := metric.of(predictions)) is not None}


def video_accuracy(pair: Pair) -> float | None:
    """The accuracy on one video, or None if it has no labels."""
    predictions = Predictions([pair])
    return _accuracy(predictions) if predictions.labelled else None


def main_metrics(names: Iterable[str]) -> list[Metric]:
    """The metrics among `names` that tables show, which leaves out the means over videos."""
    wanted = {name for name in names if not name.endswith("_per_video")}
    return [metric for name, metric in METRICS.items() if name in wanted]
