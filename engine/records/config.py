"""All that decides a trial's numbers, as one value, and the differences between two such values."""

from typing import Any, Literal

from engine.records.base import Record
from engine.records.network import Network
from engine.spec import Data, Train
from engine.spec.video import Phases

TrialRole = Literal["seed", "screening", "promotion", "finalist"]
"""A study has seeds. A search has candidates' first and full schedules, and then finalists."""
TESTED_ROLES = ("seed", "finalist")


class Setup(Record):
    """The part of a config in which variants may differ."""

    network: Network
    train: Train
    """The recipe, with no setting left open."""


class Input(Record):
    """The examples, and how each becomes a network's input."""

    fingerprint: str
    split: Data
    """The shares and the subset. Its source is only a name, since data may move."""
    classes: int
    shape: list[int]
    mean: list[float]
    std: list[float]
    pixel_range: tuple[float, float] | None = None


class Attack(Record):
    method: str
    epsilon: float
    steps: int


class TrialConfig(Setup):
    """Two trials with equal configs give the same scores on one kind of CPU."""

    role: TrialRole
    seed: int
    input: Input
    digests: dict[str, str] = {}
    """The digests of the starting `weights` and of the user's `code`, where it has them."""
    phases: Phases | None = None
    """The video settings, or None for images."""
    strict_viterbi: bool = False
    metric: str = "accuracy"
    """The metric that chooses the epoch and the decoder."""
    threads: int = 1
    measures: list[str] = []
    """The metrics to measure on the trained network, for a search."""
    attack: Attack | None = None

    @property
    def is_tested(self) -> bool:
        return self.role in TESTED_ROLES


def differences(base: Setup, other: Setup) -> dict[str, tuple[Any, Any]]:
    """Every field in which `other` differs, by dotted name, with the value of each."""
    before, after = (
        x.model_dump(mode="json", include=set(Setup.model_fields)) for x in (base, other)
    )
    return {
        f"{part}.{name}": (before[part][name], value)
        for part in after
        for name, value in after[part].items()
        if value != before[part][name]
    }
