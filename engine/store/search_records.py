"""What a search stores beyond its trials."""

from typing import Any, Literal

from engine.store.base import Finite, Record


class Layer(Record):
    """One block of a candidate, as the views list it."""

    label: str
    shape: list[int] = []
    params: int = 0
    flops: int = 0


class Candidate(Record):
    """One network. Its trainings are the run's trials whose `variant` is its id."""

    id: str
    generation: int
    genome: Any
    layers: list[Layer] = []
    parents: list[str] = []
    operators: list[str] = []
    status: Literal["queued", "finished", "failed"] = "queued"
    error: str | None = None
    epochs: int = 0
    """The budget behind its scores. Scores from different budgets are never compared."""
    accuracy: Finite = None
    """On validation data."""
    params: int | None = None
    flops: int | None = None
    latency_ms: Finite = None
    memory_mb: Finite = None
    robustness: Finite = None
    scaled_accuracy_change: Finite = None
    scaled_cost_change: Finite = None
    test_accuracy: Finite = None
    """Only a retrained finalist has one."""


class Generation(Record):
    index: int
    front: list[str]
    hypervolume: Finite
    best_error: Finite
    median_error: Finite
    worst_error: Finite
    train_seconds: float
    """Of all trainings up to here."""
