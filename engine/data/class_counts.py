"""How often each class occurs in each split of each fold, and what follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.base.text import listed
from engine.data.labels.notes import some
from engine.data.partition import TEST, TRAIN, VAL, Partition
from engine.data.splits import SPLIT_TITLES, SPLITS
from engine.records.data import Guess
from engine.records.metrics import score
from engine.records.predictions import Predictions
from engine.records.segments import UNLABELLED, Labels

MOST_FOLDS_NAMED = 6
_IN_SOME_FOLDS = {
    TRAIN: "is in no training {} of {}, which cannot learn it",
    VAL: "is in no validation {} of {}, so it has no say in the choices there",
    TEST: "is in no test {} of {}, whose own scores leave it out",
}


@dataclass(frozen=True, eq=False)
class ClassCounts:
    partition: Partition
    classes: list[str]
    labels: Labels | Sequence[Labels]
    """Each image's label in one array, or a list with each video's labels."""

    @property
    def is_video(self) -> bool:
        return not isinstance(self.labels, np.ndarray)

    @cached_property
    def by_fold(self) -> NDArray[np.int64]:
        """(folds, splits, classes): the images, or the labelled frames."""
        folds = range(self.partition.folds)
        return np.array(
            [[self._count(self.partition.members(x, k)) for x in SPLITS] for k in folds]
        )

    @property
    def commonest(self) -> int:
        """The commonest class in the training data of all folds together."""
        return int(self.by_fold[:, TRAIN].sum(axis=0).argmax())

    def totals(self) -> dict[str, int]:
        every = self._count(np.arange(len(self.labels)))
        return dict(zip(self.classes, every.tolist(), strict=True))

    def guess(self) -> tuple[str, float]:
        """The commonest class, and its percentage of the test examples."""
        tested = self.by_fold[:, TEST].sum(axis=0)
        return self.classes[self.commonest], float(100 * tested[self.commonest] / tested.sum())

    def fields(self, background: int | None = None, fps: float | None = None) -> dict[str, Any]:
        """The fields of a `DataInfo` that follow from the partition and the labels."""
        train, _, test = self.by_fold.sum(axis=0)
        counts = {"train": self.by_fold[0, TRAIN], "val": self.by_fold[0, VAL], "test": test}
        # The guesser knows the classes' shares, with one example more of each so that none is zero.
        shares = ((train + 1) / (train + 1).sum()).astype(np.float32)
        truths = self._labels_of(self.partition.counted("test"))
        guesses = Predictions(
            [(truth, np.full(len(truth), self.commonest)) for truth in truths],
            self.is_video,
            background,
            np.broadcast_to(shares, (sum(map(len, truths)), len(self.classes))),
            fps=fps,
        )
        covered = np.count_nonzero(self.by_fold[:, [TRAIN, VAL]], axis=2).tolist()
        return {
            "counts": {split: int(each.sum()) for split, each in counts.items()},
            "class_counts": {split: each.tolist() for split, each in counts.items()},
            "guess": Guess(label=self.commonest, test=score(guesses)),
            "folds": self.partition.folds,
            "fullest_folds": [fold for fold, own in enumerate(covered) if own == max(covered)],
            "groups": self.partition.group_counts(),
            "partition": self.partition.digest(),
        }

    def notes(self) -> list[str]:
        """Name the classes that a split lacks, in all folds or in some."""
        notes, example = [], "frame" if self.is_video else "image"
        for role, split in enumerate(SPLITS):
            lacking = self.by_fold[:, role] == 0  # (folds, classes)
            if never := self._named(lacking.all(axis=0)):
                notes.append(f"The {SPLIT_TITLES[split]} set has no {example}s of {never}.")
            partly = lacking & ~lacking.all(axis=0)
            folds = [str(fold + 1) for fold in np.flatnonzero(partly.any(axis=1))]
            if folds:
                which = f"fold{'s' * bool(folds[1:])} {listed(folds)}"
                which = which if len(folds) <= MOST_FOLDS_NAMED else f"{len(folds)} folds"
                subject = "One of " * bool(partly.any(axis=0).sum() > 1)
                subject += self._named(partly.any(axis=0))
                notes.append(f"{subject} {_IN_SOME_FOLDS[role].format(example, which)}.")
        return notes

    def _named(self, is_meant: NDArray[np.bool_]) -> str:
        names = [f"'{self.classes[label]}'" for label in np.flatnonzero(is_meant)]
        return some(names) if names else ""

    def _labels_of(self, examples: Labels) -> list[Labels]:
        if isinstance(self.labels, np.ndarray):
            return [self.labels[examples]]
        return [self.labels[number] for number in examples]

    def _count(self, examples: Labels) -> NDArray[np.int64]:
        labels = np.concatenate(self._labels_of(examples))
        return np.bincount(labels[labels != UNLABELLED], minlength=len(self.classes))
