"""What one trial answered for each test image, and the images behind a cell of its confusions."""

from dataclasses import dataclass

import numpy as np

from engine.records.examples import Examples
from engine.records.predictions import Predictions
from engine.records.segments import Labels, Probabilities

UNTRACEABLE = "An earlier hsx trained this trial, and did not record which image is which."


@dataclass(frozen=True)
class Answer:
    example: int
    """The image's number within the data set."""
    file: str | None
    group: str | None
    fold: int | None
    """Folds are counted from 1, as they are shown."""
    true: str
    predicted: str
    confidence: float
    """The probability of the predicted class."""
    true_probability: float

    @property
    def name(self) -> str:
        return self.file.rpartition("/")[2] if self.file else f"image {self.example}"

    @property
    def origin(self) -> list[str]:
        """Its group and its fold, where it has them."""
        facts = {"group": self.group, "fold": self.fold}
        return [f"{name} {value}" for name, value in facts.items() if value is not None]


@dataclass(frozen=True, eq=False)
class Answers:
    """It keeps two probabilities of each image, since all those of 1,000 classes are large."""

    classes: list[str]
    known: Examples
    truth: Labels
    predicted: Labels
    confidence: Probabilities
    true_probability: Probabilities
    examples: Labels
    folds: Labels | None

    @classmethod
    def of(cls, found: Predictions, classes: list[str], known: Examples) -> "Answers | None":
        """Return None for predictions that are too old to tell which image is which."""
        if found.probabilities is None or found.examples is None:
            return None
        [(truth, predicted)] = found.pairs
        places = np.arange(len(truth))
        sure, of_true = (found.probabilities[places, labels] for labels in (predicted, truth))
        return cls(classes, known, truth, predicted, sure, of_true, found.examples, found.folds)

    def behind(self, true: int | None = None, predicted: int | None = None) -> Labels:
        """The places of a cell's images, or of one class's mistakes, or of all mistakes.

        Mistakes come most confident first, and right answers least confident first.
        """
        is_in = self.predicted != self.truth if predicted is None else self.predicted == predicted
        places = np.flatnonzero(is_in if true is None else is_in & (self.truth == true))
        sign = 1 if predicted is not None and predicted == true else -1
        # Many confidences round to 1, and the true class's probability still tells them apart.
        return places[np.lexsort((self.true_probability[places], sign * self.confidence[places]))]

    def at(self, place: int) -> Answer:
        example = int(self.examples[place])
        return Answer(
            example=example,
            file=self.known.name(example),
            group=self.known.group(example),
            fold=None if self.folds is None else int(self.folds[place]) + 1,
            true=self.classes[self.truth[place]],
            predicted=self.classes[self.predicted[place]],
            confidence=float(self.confidence[place]),
            true_probability=float(self.true_probability[place]),
        )
