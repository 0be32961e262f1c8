"""What a trained network said of each validation or test example, and the file that keeps it."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from engine.records.class_counts import ClassCounts
from engine.records.segments import (
    UNLABELLED,
    Labels,
    Probabilities,
    SegmentArray,
    best_overlaps,
    segment_array,
)
from engine.records.timing_errors import Cuts, Floats, TimingErrors, timing_errors

Pair = tuple[Labels, Labels]
"""The true and the predicted labels of one video, or of all images."""

FLOAT_SPLITS = {"val": "float_val", "test": "float_test"}
"""Where the float network's predictions are, if a split's own are the int8 network's."""
_BY_EXAMPLE = ("examples", "groups", "folds")


@dataclass(frozen=True, eq=False)
class Predictions:
    pairs: Sequence[Pair]
    is_video: bool = True
    background: int | None = None
    """A phase that counts towards accuracy, but forms no segments."""
    probabilities: Probabilities | None = None
    """A row for each image or frame of all pairs in turn, before any smoothing."""
    examples: Labels | None = None
    """Each image's or video's number within the data set."""
    groups: Labels | None = None
    """Each image's or video's group, as a number, if the data has groups."""
    folds: Labels | None = None
    """The fold that predicted each image or video, if the data has folds."""
    fps: float | None = None
    """Predicted frames a second, if that is known."""
    times: Sequence[Floats] | None = None
    """In place of `fps`, for each video the seconds at which its frames begin, and then its end."""

    def __len__(self) -> int:
        """The number of videos, or of images."""
        return len(self.pairs) if self.is_video else len(self.pairs[0][0])

    @cached_property
    def labelled(self) -> list[Pair]:
        """The pairs without their unlabelled frames, which count in no score."""
        kept = [(truth != UNLABELLED, truth, predicted) for truth, predicted in self.pairs]
        return [(truth[mask], predicted[mask]) for mask, truth, predicted in kept if mask.any()]

    @cached_property
    def with_labels(self) -> list[int]:
        """The places of the pairs that `labelled` holds."""
        return [place for place, (x, _) in enumerate(self.pairs) if (x != UNLABELLED).any()]

    @property
    def has_seconds(self) -> bool:
        return self.fps is not None or self.times is not None

    @cached_property
    def pooled(self) -> Pair:
        truths, predicted = zip(*self.labelled, strict=True)
        return np.concatenate(truths), np.concatenate(predicted)

    @cached_property
    def pooled_probabilities(self) -> Probabilities:
        """The rows of `probabilities` that go with `pooled`."""
        assert self.probabilities is not None
        is_labelled = np.concatenate([truth != UNLABELLED for truth, _ in self.pairs])
        return self.probabilities if is_labelled.all() else self.probabilities[is_labelled]

    @cached_property
    def segments(self) -> list[list[SegmentArray]]:
        """Each video's true and predicted segments."""
        return [[segment_array(x, self.background) for x in pair] for pair in self.labelled]

    @cached_property
    def overlaps(self) -> list[NDArray[np.float64]]:
        return [best_overlaps(truth, predicted) for truth, predicted in self.segments]

    @cached_property
    def phase_count(self) -> int:
        """The number of phases up to the last one that is true or predicted."""
        return 1 + max(int(side.max()) for side in self.pooled)

    @cached_property
    def phase_counts(self) -> ClassCounts:
        """The frames of each phase in each video that has labels, as (videos, phases)."""
        truth, predicted = self.pooled
        shape = videos, phases = len(self.labelled), self.phase_count
        offsets = np.repeat(phases * np.arange(videos), [len(x) for x, _ in self.labelled])
        true_cells, said_cells = offsets + truth, (offsets + predicted)[predicted != UNLABELLED]
        cells = true_cells[truth == predicted], true_cells, said_cells
        return ClassCounts(*(np.bincount(x, None, videos * phases).reshape(shape) for x in cells))

    @cached_property
    def errors_in_frames(self) -> list[TimingErrors]:
        return self._errors([np.arange(len(truth) + 1.0) for truth, _ in self.pairs])

    @cached_property
    def errors_in_seconds(self) -> list[TimingErrors]:
        if self.times is not None:
            return self._errors(self.times)
        assert self.fps
        return [errors.in_seconds(self.fps) for errors in self.errors_in_frames]

    def _errors(self, times: Sequence[Floats]) -> list[TimingErrors]:
        found = []
        for place, (truth, predicted) in zip(self.with_labels, self.segments, strict=True):
            cuts = Cuts.of(np.flatnonzero(self.pairs[place][0] != UNLABELLED), times[place])
            found.append(timing_errors(truth, predicted, cuts, self.phase_count))
        return found

    def confusion(self, classes: int) -> NDArray[np.int64]:
        """Count the examples by true class (rows) and predicted class (columns)."""
        counts = np.zeros((classes, classes), dtype=np.int64)
        for pair in self.labelled:
            np.add.at(counts, pair, 1)
        return counts

    def take(self, chosen: Labels) -> "Predictions":
        """The predictions for these images or videos, given by their places."""
        rows = chosen
        times = None if self.times is None else [self.times[place] for place in chosen]
        if self.is_video:
            starts = np.cumsum([0, *(len(truth) for truth, _ in self.pairs)])
            rows = np.concatenate([np.arange(starts[x], starts[x + 1]) for x in chosen])
            pairs = [self.pairs[place] for place in chosen]
        else:
            pairs = [(truth[chosen], predicted[chosen]) for truth, predicted in self.pairs]
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        own = {k: x[chosen] for k in _BY_EXAMPLE if (x := getattr(self, k)) is not None}
        return replace(self, pairs=pairs, probabilities=probabilities, times=times, **own)


def pool_folds(folds: Sequence[Predictions]) -> Predictions:
    """Join the predictions of all folds, in the order of the data set."""
    first = folds[0]
    if len(folds) == 1:
        return first
    pairs = [pair for fold in folds for pair in fold.pairs]
    if not first.is_video:
        pairs = [Predictions(pairs).pooled]
    names = [x for x in ("probabilities", "examples", "groups") if getattr(first, x) is not None]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(fold, name) for fold in folds]) for name in names
    }
    joined["folds"] = np.repeat(np.arange(len(folds)), [len(fold) for fold in folds])
    return replace(first, pairs=pairs, **joined).take(np.argsort(joined["examples"], kind="stable"))


def pack_predictions(splits: Mapping[str, Predictions]) -> bytes:
    """Make a NumPy archive that has each field of each split, as in `test/truth`."""
    arrays: dict[str, np.ndarray] = {}
    for split, predictions in splits.items():
        truths, predicted = zip(*predictions.pairs, strict=True)
        numbers = {"truth": np.concatenate(truths), "predicted": np.concatenate(predicted)}
        numbers |= {k: x for k in _BY_EXAMPLE if (x := getattr(predictions, k)) is not None}
        arrays |= {f"{split}/{name}": each.astype(np.int32) for name, each in numbers.items()}
        if predictions.probabilities is not None:
            arrays[f"{split}/probabilities"] = predictions.probabilities
        if predictions.is_video:
            arrays[f"{split}/lengths"] = np.array([len(truth) for truth in truths])
        if predictions.background is not None:
            arrays["background"] = np.array(predictions.background)
        if predictions.fps is not None:
            arrays["fps"] = np.array(predictions.fps)
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def read_predictions(file: Path | BinaryIO, split: str, probabilities: bool = True) -> Predictions:
    """The probabilities are by far the largest part, so a reader may do without them."""
    with np.load(file) as archive:
        cuts = np.cumsum(archive.get(f"{split}/lengths", []), dtype=int)[:-1]
        parts = (np.split(archive[f"{split}/{name}"], cuts) for name in ("truth", "predicted"))
        background = int(archive["background"]) if "background" in archive else None
        names = (*_BY_EXAMPLE, *["probabilities"] * probabilities)
        return Predictions(
            [*zip(*parts, strict=True)],
            f"{split}/lengths" in archive,
            background,
            fps=float(archive["fps"]) if "fps" in archive else None,
            **{name: archive.get(f"{split}/{name}") for name in names},
        )
