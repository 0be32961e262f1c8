"""All that decides a trial's numbers, as one value, and the differences between two such values."""

from typing import Any, Literal

from pydantic import model_validator

from engine.records.base import Record
from engine.records.network import Network
from engine.spec import Data, Train
from engine.spec.runtimes import TORCH, Runtime
from engine.spec.sizes import earlier_fit
from engine.spec.video import Phases

TrialRole = Literal["seed", "probe", "screening", "promotion", "finalist", "rival"]
"""A study has seeds, and probes that tune them. A search has candidates' first and full
schedules, and then finalists. Its rivals have probes, and then seeds of their own role."""
TESTED_ROLES = ("seed", "finalist", "rival")


class Setup(Record):
    """The part of a config in which variants may differ."""

    network: Network
    train: Train
    """The recipe, with no setting left open."""


class Input(Record):
    """The examples, and how each becomes a network's input."""

    fingerprint: str
    split: Data
    """The size, fit, shares and subset. Its source is only a name, since data may move."""
    folds: int = 1
    fullest_folds: list[int] = [0]
    """The folds whose network may be kept, since no other has seen more classes."""
    partition: str = ""
    """A digest of the groups and the folds, if there are any."""
    classes: int
    shape: list[int]
    mean: list[float]
    std: list[float]
    pixel_range: tuple[float, float] | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_earlier_fit(cls, stored: Any) -> Any:
        match stored:
            case {"split": dict(split), "shape": list(shape)}:
                return stored | {"split": {"fit": earlier_fit(video=len(shape) == 4)} | split}
        return stored


class Attack(Record):
    method: str
    epsilon: float
    steps: int


class TrialConfig(Setup):
    """Two trials with equal configs give the same scores on one kind of CPU."""

    role: TrialRole
    seed: int
    input: Input
    fold_recipes: list[Train] = []
    """Each fold's own recipe, if tuning gave them different ones."""
    digests: dict[str, str] = {}
    """The digests of the starting `weights`, the user's `code` and what it `built`, if any.

    In int8 it also has the version of `onnxruntime`, which decides the scores.
    """
    phases: Phases | None = None
    """The video settings, or None for images."""
    strict_viterbi: bool = False
    metric: str = "accuracy"
    """The metric that chooses the epoch and the decoder."""
    threads: int = 1
    measures: list[str] = []
    """The metrics to measure on the trained network, for a search."""
    attack: Attack | None = None
    runtime: Runtime = TORCH
    """Where its latency is measured. In int8, its scores are the quantised network's."""
    max_latency_ms: float | None = None
    """A slower network is not trained."""

    @property
    def recipes(self) -> list[Train]:
        """The recipe of each fold."""
        return self.fold_recipes or [self.train] * self.input.folds

    @property
    def is_tested(self) -> bool:
        return self.role in TESTED_ROLES
