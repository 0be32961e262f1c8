"""How often each class is true, predicted and both, and the scores in percent that follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Confusion = NDArray[np.int64] | Sequence[Sequence[int]]
"""The number of examples, by true class and then by predicted class."""


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """Each array has a value for each class. A score is NaN where it would divide by zero."""

    right: NDArray[np.int64]
    true: NDArray[np.int64]
    predicted: NDArray[np.int64]

    @classmethod
    def of(cls, confusion: Confusion) -> "ClassCounts":
        matrix = np.asarray(confusion)
        return cls(matrix.diagonal().copy(), matrix.sum(axis=1), matrix.sum(axis=0))

    def __add__(self, other: "ClassCounts") -> "ClassCounts":
        return ClassCounts(
            self.right + other.right, self.true + other.true, self.predicted + other.predicted
        )

    @property
    def precision(self) -> NDArray[np.float64]:
        return percent(self.right, self.predicted)

    @property
    def recall(self) -> NDArray[np.float64]:
        return percent(self.right, self.true)

    @property
    def f1(self) -> NDArray[np.float64]:
        return percent(2 * self.right, self.true + self.predicted)

    @property
    def jaccard(self) -> NDArray[np.float64]:
        return percent(self.right, self.true + self.predicted - self.right)


def percent(part: NDArray[np.int64], whole: NDArray[np.int64]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return 100 * part / whole
