"""Every metric, each defined once. A new one in `METRICS` reaches records, JSON and tables."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from engine.base.text import MISSING, compact
from engine.records import video_scores
from engine.records.predictions import Pair, Predictions
from engine.records.segments import UNLABELLED
from engine.records.timing_errors import Floats

Option = TypeVar("Option")
VideoScores = Callable[[Predictions], Floats]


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
    by_video: VideoScores | None = None
    """If it is a mean over the videos that have labels, the value of each, or NaN."""
    by_phase: VideoScores | None = None
    """If each phase of each of those videos has such a score, these as (videos, phases)."""
    needs_seconds: bool = False

    @property
    def is_time(self) -> bool:
        """Whether it is measured in seconds or frames, and not in points."""
        return self.unit in ("s", "frames")

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def text(self, value: float | None) -> str:
        return MISSING if value is None else self.format(value)

    @property
    def sign(self) -> int:
        """The factor that makes a better score a higher one."""
        return 1 if self.higher_is_better else -1

    def brief(self, value: float) -> str:
        """Write a figure for a crowded table."""
        return f"{value:.1f}" if self.unit in ("%", "frames") else self.format(value)

    def applies_to(self, predictions: Predictions) -> bool:
        if self.needs_video and not predictions.is_video:
            return False
        if self.needs_probabilities:
            known = predictions.probabilities
            return known is not None and known.shape[1] >= self.fewest_classes
        return predictions.has_seconds or not self.needs_seconds

    def of(self, predictions: Predictions) -> float | None:
        """Compute it, or return None if it does not apply or these labels leave it undefined."""
        if self.function is None or not self.applies_to(predictions):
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


def _over_videos(name: str, label: str, scores: VideoScores, scale: int = 100) -> Metric:
    """Shares are scaled after their mean, since a resumed trial must tie with its stored epochs."""

    def mean(predictions: Predictions) -> float:
        # Only boundary errors can all be undefined, and with no boundary none is misplaced.
        return scale * float(np.nan_to_num(video_scores.defined_mean(scores(predictions))))

    def by_video(predictions: Predictions) -> Floats:
        return scale * scores(predictions)

    return Metric(name, label, label, mean, needs_video=True, by_video=by_video)


def _segmental_f1(overlap: int) -> list[Metric]:
    """The F1 at an IoU of `overlap` percent, pooled and as a mean over videos."""

    def pooled(predictions: Predictions) -> float:
        hits, counts = video_scores.segment_hits(overlap, predictions)
        return 100 * float(video_scores.segmental_f1(hits.sum(), counts.sum()))

    def by_video(predictions: Predictions) -> Floats:
        return video_scores.segmental_f1(*video_scores.segment_hits(overlap, predictions))

    name, label = f"f1_{overlap}", f"F1@{overlap}"
    return [
        Metric(name, label, label, pooled, needs_video=True),
        _over_videos(f"{name}_per_video", f"{label} by video", by_video),
    ]


def _over_phases(name: str, label: str, heading: str, of_counts: str) -> Metric:
    """A mean over each video's phases, and then over the videos."""
    metric = _over_videos(name, label, partial(video_scores.mean_over_phases, of_counts), 1)
    return replace(metric, heading=heading, by_phase=partial(video_scores.phase_scores, of_counts))


def _error(of: str, in_seconds: bool) -> Metric:
    by_video = partial(video_scores.errors, f"{of}_error", in_seconds)
    return replace(
        _over_videos(f"{of}_error" + "_frames" * (not in_seconds), f"{of} error", by_video, 1),
        heading=of,
        by_phase=partial(video_scores.errors, f"{of}_by_phase", in_seconds),
        unit="s" if in_seconds else "frames",
        point=0.1 if in_seconds else 1.0,
        needs_seconds=in_seconds,
        higher_is_better=False,
        ideal=0,
    )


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
    _over_videos("accuracy_per_video", "accuracy by video", video_scores.accuracies),
    _over_videos("edit", "edit", video_scores.edit_scores),
    *(metric for overlap in (10, 25, 50) for metric in _segmental_f1(overlap)),
    _over_phases("precision", "precision", "precision", "precision"),
    _over_phases("recall", "recall", "recall", "recall"),
    _over_phases("jaccard", "Jaccard", "Jaccard", "jaccard"),
    _over_phases("phase_f1", "phase F1", "F1", "f1"),
    *(_error(of, in_seconds) for in_seconds in (True, False) for of in ("boundary", "duration")),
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
    """The metrics among `names` that the main tables show. Of means over videos that is `edit`."""
    wanted = {name for name in names if not name.endswith("_per_video")}
    return [metric for name, metric in METRICS.items() if name in wanted and not metric.by_phase]


def phase_metrics(names: Iterable[str]) -> list[Metric]:
    """The metrics among `names` that each phase has, with errors in seconds or else in frames."""
    known = set(names)
    wanted = known - {f"{name}_frames" for name in known}
    return [metric for name, metric in METRICS.items() if name in wanted and metric.by_phase]
