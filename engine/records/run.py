"""The record of a run. Scores are percentages."""

from pathlib import Path
from typing import Literal

from engine.records.base import FORMAT, Finite, Record
from engine.records.data import DataInfo
from engine.records.network import Network
from engine.records.phases import PhaseResult, Video
from engine.records.search import Candidate, Generation
from engine.spec import Spec

Status = Literal["queued", "running", "finished", "stopped", "failed", "interrupted"]
TrialStatus = Literal["queued", "running", "finished", "diverged", "failed"]
Verdict = Literal["better", "worse", "inconclusive", "unstable"]
BASELINE = "baseline"


class Comparison(Record):
    """A variant's test accuracy, and its paired difference from the baseline's."""

    accuracy: Finite = None
    delta: Finite = None
    interval: tuple[float, float] | None = None
    verdict: Verdict | None = None
    pairs: int = 0
    """Seeds that both the variant and the baseline finished."""
    seeds_needed: int | None = None
    """About how many would settle an inconclusive verdict. None if over a thousand."""


class Variant(Record):
    name: str
    network: Network
    sites: list[str] = []
    """Those that differ from the baseline."""
    comparison: Comparison = Comparison()
    latency_ms: Finite = None


class Epoch(Record):
    number: int
    """From 1."""
    train_loss: Finite
    val_loss: Finite
    val_accuracy: Finite
    seconds: float
    """Of training, without evaluation."""


class Outcome(Record):
    """What a finished trial measured, with the weights of its best epoch on validation."""

    accuracy: Finite = None
    """On test data. A search's candidates have none."""
    val_accuracy: Finite
    best_epoch: int
    train_seconds: float
    params: int
    measured: dict[str, Finite] = {}
    """A search's other objectives."""
    only_class: str | None = None
    """The class that it predicts for every example, if it predicts just one."""


class Trial(Record):
    id: str
    variant: str
    """A variant's name, or a candidate's id."""
    seed: int
    planned_epochs: int
    status: TrialStatus = "queued"
    error: str | None = None
    device: str | None = None
    precision: str | None = None
    loss_at: list[float] = []
    """Where each of `losses` was taken, in epochs."""
    losses: list[float | None] = []
    """Each is the mean training loss since the one before."""
    epochs: list[Epoch] = []
    outcome: Outcome | None = None
    phases: PhaseResult | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def epochs_done(self) -> float:
        if self.ended:
            return self.planned_epochs
        return self.loss_at[-1] if self.loss_at else 0.0


def best_trial(trials: list[Trial]) -> Trial | None:
    """The finished trial that is best on validation; of equals, the one with the lowest seed."""
    ranked = [(-(t.outcome.val_accuracy or 0), t.seed, t.id, t) for t in trials if t.outcome]
    return min(ranked)[-1] if ranked else None


class Progress(Record):
    fraction: float = 0.0
    seconds_left: Finite = None
    activity: str = ""
    """What the run is doing or waiting for."""
    headline: str = ""
    """The result so far, in a few words."""


class Run(Record):
    format: int = FORMAT
    id: str
    created: float
    ended: float | None = None
    """Both in seconds since 1970."""
    status: Status = "queued"
    error: str | None = None
    bad_input: bool = False
    """Whether `error` is a fault in what the user gave."""
    progress: Progress = Progress()
    spec: Spec
    provenance: dict[str, str] = {}
    data: DataInfo | None = None
    file_digests: list[str] = []
    """Of the starting weights and of the user's own code."""
    copies: dict[str, str] = {}
    """For each of the user's files that the spec names, the path of its copy within the run."""
    searched: Network | None = None
    """The stock network whose activations a search evolves."""
    left_out: list[str] = []
    """Variants that the spec asks for but that are not trained, each with its reason."""
    variants: dict[str, Variant] = {}
    trials: dict[str, Trial] = {}
    videos: dict[str, Video] = {}
    candidates: dict[str, Candidate] = {}
    generations: list[Generation] = []
    events_read: int = 0
    """How many bytes of the event log this record holds the effect of."""

    @property
    def live(self) -> bool:
        return self.status in ("queued", "running")

    def networks(self) -> list[Network]:
        return [self.searched] if self.searched else [x.network for x in self.variants.values()]

    def copies_in(self, folder: Path) -> dict[str, Path]:
        return {name: folder / place for name, place in self.copies.items()}

    def trials_by_variant(self) -> dict[str, list[Trial]]:
        grouped: dict[str, list[Trial]] = {name: [] for name in self.variants}
        for trial in self.trials.values():
            grouped.setdefault(trial.variant, []).append(trial)
        return grouped
