"""What a search stores beyond its trials."""

from typing import Any, Literal

from engine.records.base import Finite, Record, Scores
from engine.records.metrics import Metric


class LayerSummary(Record):
    """One block of a candidate, as the views list it."""

    label: str
    shape: list[int] = []
    params: int = 0
    flops: int = 0


class Measures(Record):
    """A candidate's metrics after one schedule. Those with weight 0 are absent unless free."""

    epochs: int = 0
    """The budget behind the scores. Scores from different budgets are never compared."""
    metrics: Scores = {}
    """Its costs, and its scores on validation data."""
    float_metrics: Scores = {}
    """The float network's scores, if those in `metrics` are the int8 network's."""

    def score(self, metric: Metric) -> float:
        return self.metrics.get(metric.name, 0.0)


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
    status: Literal["queued", "finished", "failed", "too slow"] = "queued"
    """The status of its first training."""
    error: str | None = None
    arrival: int | None = None
    """How many candidates' first results came before its own."""
    promotion: Literal["queued", "finished", "failed"] | None = None
    """The status of its full schedule, if its first training was a screening."""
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
        """Its measures from the first schedule, which all candidates share."""
        return self.screening or self


class Generation(Record):
    index: int
    """Generations are counted from 0."""
    front: list[str]
    """The ids on the Pareto front of all candidates so far."""
    hypervolume: Finite
    best_error: Finite
    median_error: Finite
    worst_error: Finite
    """The three errors are of this generation's own candidates, on their first schedule.

    An error is the distance of the run's metric from its ideal.
    """
    train_seconds: float
    """The total time of all trainings so far."""
    epochs: int = 0
    """The budget behind `front` and `hypervolume`."""
