"""What a search stores beyond its trials."""

from typing import Any, Literal

from engine.records.base import Finite, Record, Scores
from engine.records.metrics import ACCURACY


class LayerSummary(Record):
    """One block of a candidate, as the views list it."""

    label: str
    shape: list[int] = []
    params: int = 0
    flops: int = 0


class Measures(Record):
    """What one schedule gave. A metric with weight 0 is absent, unless it comes for free."""

    epochs: int = 0
    """The budget behind the scores. Scores from different budgets are never compared."""
    metrics: Scores = {}
    """Its scores are on validation data."""

    @property
    def score(self) -> float:
        return self.metrics.get(ACCURACY.name, 0.0)


class Candidate(Measures):
    """One network, with the measures of its longest schedule in the search.

    Its trainings are the run's trials whose `variant` is its id.
    """

    id: str
    generation: int
    genome: Any
    label: str = ""
    """The genome in one line."""
    layers: list[LayerSummary] = []
    parents: list[str] = []
    operators: list[str] = []
    status: Literal["queued", "finished", "failed"] = "queued"
    """Of its first training."""
    error: str | None = None
    arrival: int | None = None
    """How many candidates' first results came before its own."""
    promotion: Literal["queued", "finished", "failed"] | None = None
    """Of its full schedule, where the first was a screening."""
    promoted_in: int | None = None
    """The generation whose budget paid for the promotion."""
    screening: Measures | None = None
    """The short schedule's measures, once the full schedule's have replaced them."""
    clock: float = 0.0
    """Seconds of searching when this record last changed. Time while stopped does not count."""
    roles: list[str] = []
    """Why it is a finalist, if it is one."""

    @property
    def first(self) -> Measures:
        """From the schedule that all candidates share."""
        return self.screening or self


class Generation(Record):
    index: int
    """From 0."""
    front: list[str]
    """Of all candidates up to here."""
    hypervolume: Finite
    best_error: Finite
    median_error: Finite
    worst_error: Finite
    """Of this generation's own candidates, on their first schedule."""
    train_seconds: float
    """Of all trainings up to here."""
    epochs: int = 0
    """The budget behind `front` and `hypervolume`."""
