"""What a trained network said of each validation or test example, and the file that keeps it."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.base.files import write_atomically
from engine.records.segments import UNLABELLED, Labels, Segment, best_overlaps, to_segments

Pair = tuple[Labels, Labels]
"""The true and the predicted labels of one video, or of all images."""


@dataclass(frozen=True, eq=False)
class Predictions:
    pairs: Sequence[Pair]
    is_video: bool = True
    background: int | None = None
    """A phase that counts towards accuracy, but forms no segments."""

    @cached_property
    def labelled(self) -> list[Pair]:
        """The pairs without their unlabelled frames, which count in no score."""
        kept = [(truth != UNLABELLED, truth, predicted) for truth, predicted in self.pairs]
        return [(truth[mask], predicted[mask]) for mask, truth, predicted in kept if mask.any()]

    @cached_property
    def pooled(self) -> Pair:
        truths, predicted = zip(*self.labelled, strict=True)
        return np.concatenate(truths), np.concatenate(predicted)

    @cached_property
    def segments(self) -> list[list[list[Segment]]]:
        """Each video's true and predicted segments."""
        return [
            [[x for x in to_segments(labels) if x.phase != self.background] for labels in pair]
            for pair in self.labelled
        ]

    @cached_property
    def overlaps(self) -> list[NDArray[np.float64]]:
        return [best_overlaps(truth, predicted) for truth, predicted in self.segments]

    def confusion(self, classes: int) -> NDArray[np.int64]:
        """Count the examples by true class (rows) and predicted class (columns)."""
        counts = np.zeros((classes, classes), dtype=np.int64)
        for pair in self.labelled:
            np.add.at(counts, pair, 1)
        return counts


def write_predictions(path: Path, splits: Mapping[str, Predictions]) -> None:
    """Write a NumPy archive with `truth`, `predicted` and, for video, `lengths` for each split."""
    arrays: dict[str, np.ndarray] = {}
    for split, predictions in splits.items():
        truths, predicted = zip(*predictions.pairs, strict=True)
        arrays[f"{split}/truth"] = np.concatenate(truths).astype(np.int32)
        arrays[f"{split}/predicted"] = np.concatenate(predicted).astype(np.int32)
        if predictions.is_video:
            arrays[f"{split}/lengths"] = np.array([len(truth) for truth in truths])
        if predictions.background is not None:
            arrays["background"] = np.array(predictions.background)
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    write_atomically(path, archive.getvalue())


def read_predictions(path: Path, split: str) -> Predictions:
    with np.load(path) as archive:
        cuts = np.cumsum(archive.get(f"{split}/lengths", []), dtype=int)[:-1]
        parts = (np.split(archive[f"{split}/{name}"], cuts) for name in ("truth", "predicted"))
        background = int(archive["background"]) if "background" in archive else None
        return Predictions([*zip(*parts, strict=True)], f"{split}/lengths" in archive, background)
