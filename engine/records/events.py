"""Every change to a run is an event. Its coordinator and its watchers apply the same ones."""

import json
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from engine.records.base import Finite, Record
from engine.records.data import DataInfo
from engine.records.phases import PhaseResult, Video
from engine.records.run import (
    Comparison,
    Epoch,
    Outcome,
    Progress,
    Rival,
    Run,
    Status,
    Trial,
    TrialStatus,
    Variant,
)
from engine.records.search import Candidate, Generation
from engine.spec import Spec


class StatusChanged(Record):
    event: Literal["status"] = "status"
    status: Status
    at: float
    error: str | None = None
    bad_input: bool = False

    def apply(self, run: Run) -> None:
        run.status, run.error, run.bad_input = self.status, self.error, self.bad_input
        run.ended = None if run.live else self.at
        if self.status != "running":
            run.progress = run.progress.model_copy(update={"seconds_left": None, "activity": ""})
            for trial in run.trials.values():
                if trial.status == "running":
                    trial.status = "queued"


class Progressed(Record):
    event: Literal["progress"] = "progress"
    status: Status
    """The run's status, so that this line alone gives a live run's row in the list."""
    progress: Progress

    def apply(self, run: Run) -> None:
        run.progress = self.progress


class SpecChanged(Record):
    event: Literal["spec"] = "spec"
    spec: Spec

    def apply(self, run: Run) -> None:
        if (run.spec.seeds is None) != (self.spec.seeds is None):
            run.seeds_for_choices = run.choice_seeds
        run.spec = self.spec


class FilesCopied(Record):
    """A run that began in format 1 takes its copies when it is first resumed."""

    event: Literal["copies"] = "copies"
    copies: dict[str, str]

    def apply(self, run: Run) -> None:
        run.copies = self.copies


class ProvenanceNoted(Record):
    event: Literal["provenance"] = "provenance"
    provenance: dict[str, str]

    def apply(self, run: Run) -> None:
        """A run resumed under other versions or on another device lists them all."""
        for key, value in self.provenance.items():
            known = run.provenance[key].split(", ") if key in run.provenance else []
            run.provenance[key] = ", ".join(dict.fromkeys([*known, *value.split(", ")]))


class DeviceNoted(Record):
    event: Literal["device"] = "device"
    note: str

    def apply(self, run: Run) -> None:
        run.device_notes = [*run.device_notes, self.note]


class DataPrepared(Record):
    event: Literal["data"] = "data"
    data: DataInfo
    videos: list[Video] = []
    file_digests: list[str] = []

    def apply(self, run: Run) -> None:
        run.data, run.file_digests = self.data, self.file_digests
        run.videos = {video.name: video for video in self.videos}


class TrialsAdded(Record):
    """New trials, or fresh ones in place of those with the same ids."""

    event: Literal["trials"] = "trials"
    trials: list[Trial]

    def apply(self, run: Run) -> None:
        for trial in self.trials:
            curves = {name: list(getattr(trial, name)) for name in ("loss_at", "losses", "epochs")}
            run.trials[trial.id] = trial.model_copy(update=curves)


class TrialPreparing(Record):
    event: Literal["preparing"] = "preparing"
    trial: str
    activity: str

    def apply(self, run: Run) -> None:
        run.trials[self.trial].preparing = self.activity


class TrialStarted(Record):
    event: Literal["start"] = "start"
    trial: str
    device: str
    gpu: str | None = None
    precision: str
    environment: str | None = None
    epochs: list[Epoch] = []
    """The epochs in the checkpoint that it continues from. Later losses are dropped."""

    def apply(self, run: Run) -> None:
        trial = run.trials[self.trial]
        trial.status, trial.device, trial.precision = "running", self.device, self.precision
        trial.gpu, trial.preparing = self.gpu, ""
        is_mixed = self.epochs and trial.environment != self.environment
        trial.environment, trial.reused_from = None if is_mixed else self.environment, None
        trial.epochs = list(self.epochs)
        kept = bisect_right(trial.loss_at, len(self.epochs))
        del trial.loss_at[kept:], trial.losses[kept:]


class LossesSeen(Record):
    event: Literal["loss"] = "loss"
    trial: str
    at: list[float]
    losses: list[Finite]

    def apply(self, run: Run) -> None:
        trial = run.trials[self.trial]
        trial.loss_at += self.at
        trial.losses += self.losses


class EpochEnded(Record):
    event: Literal["epoch"] = "epoch"
    trial: str
    epoch: Epoch
    phases: PhaseResult | None = None

    def apply(self, run: Run) -> None:
        trial = run.trials[self.trial]
        trial.epochs.append(self.epoch)
        trial.phases = self.phases


class TrialEnded(Record):
    event: Literal["end"] = "end"
    trial: str
    status: TrialStatus
    error: str | None = None
    outcome: Outcome | None = None
    refused_latency_ms: float | None = None
    phases: PhaseResult | None = None

    def apply(self, run: Run) -> None:
        trial = run.trials[self.trial]
        trial.status, trial.error, trial.outcome = self.status, self.error, self.outcome
        trial.phases = self.phases or trial.phases
        trial.refused_latency_ms = self.refused_latency_ms


class Compared(Record):
    event: Literal["compared"] = "compared"
    comparisons: dict[str, Comparison]

    def apply(self, run: Run) -> None:
        for name, comparison in self.comparisons.items():
            run.variants[name].comparison = comparison


class Tuned(Record):
    event: Literal["tuned"] = "tuned"
    variant: str
    chosen: int
    by_fold: list[int] = []

    def apply(self, run: Run) -> None:
        variant = run.variants[self.variant]
        assert variant.tuning
        variant.tuning.chosen, variant.train = self.chosen, variant.tuning.recipes[self.chosen]
        variant.tuning.by_fold = self.by_fold


class LatencyMeasured(Record):
    event: Literal["latency"] = "latency"
    milliseconds: dict[str, float]
    flops: dict[str, int] = {}

    def apply(self, run: Run) -> None:
        for name, milliseconds in self.milliseconds.items():
            run.variants[name].latency_ms = milliseconds
            run.variants[name].flops = self.flops.get(name)


class VariantAdded(Record):
    """A search's finalist or rival. A study's variants are in its record from the start."""

    event: Literal["variant"] = "variant"
    variant: Variant

    def apply(self, run: Run) -> None:
        run.variants[self.variant.name] = self.variant


class CandidateChanged(Record):
    event: Literal["candidate"] = "candidate"
    candidate: Candidate

    def apply(self, run: Run) -> None:
        run.candidates[self.candidate.id] = self.candidate


class RivalChanged(Record):
    event: Literal["rival"] = "rival"
    rival: Rival

    def apply(self, run: Run) -> None:
        run.rivals[self.rival.name] = self.rival


class GenerationEnded(Record):
    event: Literal["generation"] = "generation"
    generation: Generation

    def apply(self, run: Run) -> None:
        run.generations.append(self.generation)


class Snapshot(Record):
    """The whole record at this point of the log, so that the log alone can restore the run.

    It changes nothing, so only a recovery reads it.
    """

    event: Literal["snapshot"] = "snapshot"
    run: Run


SNAPSHOT = b'{"event":"snapshot","run":{'
"""How the line of a `Snapshot` begins."""

Event = (
    StatusChanged
    | Progressed
    | SpecChanged
    | FilesCopied
    | ProvenanceNoted
    | DeviceNoted
    | DataPrepared
    | TrialsAdded
    | TrialPreparing
    | TrialStarted
    | LossesSeen
    | EpochEnded
    | TrialEnded
    | Compared
    | Tuned
    | LatencyMeasured
    | VariantAdded
    | CandidateChanged
    | RivalChanged
    | GenerationEnded
)


def parse_event(line: bytes, migrate: Callable[[Any], Any] | None = None) -> Event:
    """`migrate` brings the stored form of an earlier format up to date."""
    if migrate:
        return _adapter().validate_python(migrate(json.loads(line)), context={"outdated": []})
    return _adapter().validate_json(line, context={"outdated": []})


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="event")])
