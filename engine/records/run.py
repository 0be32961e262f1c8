"""The record of a run. Scores are percentages."""

from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import AliasChoices, Field

from engine.records.base import FORMAT, Finite, Record, Scores
from engine.records.config import Setup, TrialConfig, TrialRole
from engine.records.data import DataInfo
from engine.records.learnt import Learnt
from engine.records.metrics import METRICS, Metric
from engine.records.network import Network
from engine.records.phases import PhaseResult, Video
from engine.records.search import Candidate, Generation, LayerSummary, Measures
from engine.spec import Spec, Train
from engine.spec.variations import with_changes

Status = Literal["queued", "running", "finished", "stopped", "failed", "interrupted"]
TrialStatus = Literal["queued", "running", "finished", "diverged", "failed", "too slow"]
Verdict = Literal["better", "worse", "equivalent", "inconclusive", "unstable"]


class Comparison(Record):
    """A variant's mean test score, and its paired difference from the reference's."""

    score: Finite = None
    delta: Finite = None
    interval: tuple[float, float] | None = None
    verdict: Verdict | None = None
    pairs: int = 0
    """The number of seeds that both the variant and the reference finished."""
    seeds_needed: int | None = None
    """About how many seeds would settle an inconclusive verdict, or None if over a thousand."""
    reference_diverged: int = 0
    """On how many seeds the reference diverged. They are left out, which flatters it."""
    wants_seed: bool = False
    """Whether another seed, up to `max_seeds`, could settle the verdict."""
    test_set_limits: bool = False
    """Whether the test set is too small to settle the present estimate, however many seeds run."""
    covers: Literal["seeds", "seeds and test set", "test set"] = "seeds"
    """The sources of noise that the interval covers. Without training, seeds may add none."""
    any_stopping: bool = False
    """Whether the interval holds however seeds are added. Earlier ones hold for a fixed number."""


class Tuning(Record):
    """The recipes from which a variant picks its own. Each is tried once, by a probe."""

    keys: list[str]
    """The dotted keys of the tuned settings."""
    recipes: list[Train]
    chosen: int | None = None
    by_fold: list[int] = []
    """With folds, each fold's own choice, since one fold validates on what another tests.

    `chosen` is then the commonest of them.
    """


class Variant(Setup):
    """A named setup of a study, or a finalist or rival in a search's last stage."""

    name: str
    candidate: str | None = None
    """The id of the candidate that a finalist retrains."""
    sites: list[str] = []
    """The activation sites that differ from the baseline's."""
    settings: dict[str, Any] = {}
    """Its values of those settings of the input in which the study's variants differ."""
    built: str | None = None
    """If it uses the user's code, a digest of the network that this built for the plan."""
    untrained: str | None = None
    """The part of its network that stays random, as it has no weights and trains for no epoch."""
    tuning: Tuning | None = None
    """Once a recipe is chosen, it is the variant's `train`."""
    comparison: Comparison = Comparison()
    latency_ms: Finite = None
    flops: int | None = None
    """The multiply-adds for one input."""

    @property
    def recipes(self) -> list[Train]:
        """Every recipe with which it trains."""
        return self.tuning.recipes if self.tuning else [self.train]

    @property
    def awaits_tuning(self) -> bool:
        return self.tuning is not None and self.tuning.chosen is None


class Rival(Setup, Measures):
    """A network that a search sets out to beat, with the measures of its best probe.

    It is no candidate, so nothing that breeds, ranks or chooses ever sees it.
    """

    name: str
    label: str = ""
    layers: list[LayerSummary] = []
    twin: Network | None = None
    """Its scaled-up twin, if the search weighs scalability and it can be scaled."""
    choices: dict[str, list[int | float]] = {}
    """The values that it may pick for each gene of its recipe. It starts from the first."""
    recipe: dict[str, int | float] | None = None
    """The values that it has picked, which `train` and its genome then hold too."""
    comparisons: dict[str, Comparison] = {}
    """Each finalist's comparison with it, by the variant's name."""

    def as_candidate(self) -> Candidate:
        """What stands for it in the charts and tables of a front."""
        shared = self.model_dump(include={*Measures.model_fields, "label", "layers"})
        genes = {"learning_rate": self.train.lr, "batch_size": self.train.batch_size}
        genome = (self.network.genome or {}) | genes
        return Candidate(id=self.name, generation=0, genome=genome, roles=["rival"], **shared)


def differences(base: Variant, other: Variant) -> dict[str, tuple[Any, Any]]:
    """Every field in which `other` differs, by dotted name, with the value of each."""

    def fields(variant: Variant) -> dict[str, Any]:
        parts = variant.model_dump(mode="json", include=set(Setup.model_fields))
        named = {f"{part}.{name}": x for part in parts for name, x in parts[part].items()}
        named |= {f"tcn.{name}": x for name, x in (named.pop("network.tcn") or {}).items()}
        if variant.tuning and variant.awaits_tuning:
            named |= dict.fromkeys(variant.tuning.keys, "tuned")
        return named | variant.settings

    before, after = fields(base), fields(other)
    return {key: (before.get(key), x) for key, x in after.items() if x != before.get(key)}


class Epoch(Record):
    number: int
    """Epochs are counted from 1, and run on through a trial's folds."""
    fold: int = 0
    """Folds are counted from 0."""
    train_loss: Finite
    val_loss: Finite
    val_score: Finite = Field(validation_alias=AliasChoices("val_score", "val_accuracy"))
    """The run's metric on validation data. Records and checkpoints of format 1 use the alias."""
    seconds: float
    """The time spent training, without evaluation."""


class FoldOutcome(Record):
    val: Scores
    test: Scores = {}
    float_val: Scores = {}
    float_test: Scores = {}
    best_epoch: int
    """It is counted from the fold's first epoch."""


class Outcome(Record):
    """What a finished trial measured, with the weights of its best epoch on validation.

    With folds, the scores are those of all folds' predictions together.
    """

    val: Scores
    test: Scores = {}
    """It is empty for a search's candidates, which never see test data."""
    float_val: Scores = {}
    float_test: Scores = {}
    """The float network's scores, if `val` and `test` are the int8 network's."""
    best_epoch: int
    """With folds it is the kept fold's, counted as `Epoch.number` is. It is 0 without training."""
    folds: list[FoldOutcome] = []
    """It is empty if the data has one split."""
    kept_fold: int = 0
    """The fold whose network is kept, which is the best on validation."""
    right: list[int] = []
    predicted: list[int] = []
    """For each class, how many test examples it got rightly, and how many it got in all."""
    train_seconds: float
    total_seconds: float | None = None
    """The time that it kept a worker busy, with evaluation."""
    params: int
    measured: Scores = {}
    """The other objectives of a search."""
    only_class: int | None = None
    """The class that it predicts for every test example, if it predicts just one."""
    learnt: list[Learnt] = []
    """The parameters of its activations. It is empty for a search's candidates."""


class Trial(Record):
    id: str
    variant: str
    """A variant's name, or a candidate's id."""
    seed: int
    planned_epochs: int
    role: TrialRole = "seed"
    scaled: bool = False
    """Whether it trains a candidate's scaled-up twin."""
    config: TrialConfig | None = None
    """Only a trial that ended in format 1 has none."""
    status: TrialStatus = "queued"
    error: str | None = None
    preparing: str = ""
    """What its worker does before it can train, such as computing features."""
    device: str | None = None
    gpu: str | None = None
    """The name of the GPU that `device` stands for."""
    precision: str | None = None
    environment: str | None = None
    """A digest of the software and the kind of device, or None if they changed as it trained."""
    reused_from: str | None = None
    """The id of the run that trained it, if that is another."""
    loss_at: list[float] = []
    """Where each of `losses` was taken, in epochs."""
    losses: list[float | None] = []
    """The mean training loss over each stretch of steps."""
    epochs: list[Epoch] = []
    outcome: Outcome | None = None
    refused_latency_ms: float | None = None
    """Its latency, if that is `too slow` for it to train."""
    phases: PhaseResult | None = None

    @classmethod
    def of(cls, id: str, variant: str, config: TrialConfig, scaled: bool = False) -> "Trial":
        return cls(
            id=id,
            variant=variant,
            seed=config.seed,
            planned_epochs=sum(recipe.epochs for recipe in config.recipes),
            role=config.role,
            scaled=scaled,
            config=config,
        )

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def is_lost(self) -> bool:
        """A probe that diverges has done its job, which is to rule its recipe out."""
        return self.status == "failed" or (self.status == "diverged" and self.role != "probe")

    @property
    def epochs_done(self) -> float:
        if self.ended:
            return self.planned_epochs
        return self.loss_at[-1] if self.loss_at else 0.0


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
    """Both times are in seconds since 1970."""
    status: Status = "queued"
    error: str | None = None
    bad_input: bool = False
    """Whether `error` is a fault in what the user gave."""
    progress: Progress = Progress()
    spec: Spec
    provenance: dict[str, str] = {}
    data: DataInfo | None = None
    file_digests: list[str] = []
    """The digests of the starting weights and of the user's own code."""
    copies: dict[str, str] = {}
    """For each of the user's files that the spec names, the path of its copy within the run."""
    searched: Network | None = None
    """The stock network whose activations a search evolves."""
    left_out: list[str] = []
    """Variants that the spec asks for but that are not trained, each with its reason."""
    device_notes: list[str] = []
    """The devices that it could not or did not use, and what followed from that."""
    seeds_for_choices: int | None = None
    """`choice_seeds`, as it stood when a resume changed to or from automatic seeds."""
    variants: dict[str, Variant] = {}
    trials: dict[str, Trial] = {}
    videos: dict[str, Video] = {}
    candidates: dict[str, Candidate] = {}
    rivals: dict[str, Rival] = {}
    generations: list[Generation] = []
    events_read: int = 0
    """How many bytes of the event log this record holds the effect of."""
    stored_format: int = Field(FORMAT, exclude=True)
    """The format in which it was read, before any migration."""
    outdated: list[str] = Field([], exclude=True)
    """The stored settings that this release lacks or no longer allows."""

    @property
    def live(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def metric(self) -> Metric:
        """The metric behind its choices and its verdicts."""
        return METRICS[self.spec.metric]

    @property
    def precision(self) -> str | None:
        """What `train.precision = "auto"` stands for, once a trial has trained with it."""
        for trial in self.trials.values():
            is_automatic = (trial.config or self.spec).train.precision == "auto"
            if is_automatic and trial.precision and (trial.epochs or trial.ended):
                return trial.precision
        return None

    @property
    def reference(self) -> str:
        """The name of the variant that the others are compared with."""
        return self.spec.against

    @property
    def choice_seeds(self) -> int:
        """How many of a study's first seeds may become its exported network.

        Test scores decide which variants get further seeds, so those seeds take no part.
        """
        return self.seeds_for_choices or self.spec.first_seeds

    def spec_of(self, variant: Variant) -> Spec:
        """The spec with the variant's own settings of the input."""
        return with_changes(self.spec, variant.settings)

    def is_due(self, trial_id: str) -> bool:
        """Whether a trial has yet to succeed. One that diverged would only diverge again."""
        known = self.trials.get(trial_id)
        return known is None or known.status not in ("finished", "diverged", "too slow")

    def final_trials(self, candidate: Candidate) -> list[Trial]:
        """The trials in which a finalist is retrained and tested, or else a rival."""
        names = [x.name for x in self.variants.values() if candidate.id in (x.candidate, x.name)]
        return self.trials_by_variant()[names[0]] if names else []

    def test_score(self, candidate: Candidate, metric: Metric | None = None) -> float | None:
        """The mean test score over a finalist's seeds. No other candidate has one."""
        name = (metric or self.metric).name
        scores = [x.outcome.test[name] for x in self.final_trials(candidate) if x.outcome]
        return fmean(scores) if scores else None

    def networks(self) -> list[Network]:
        own = [x.network for x in self.variants.values() if x.name not in self.rivals]
        rivals = [rival.network for rival in self.rivals.values()]
        return ([self.searched] if self.searched else own) + rivals

    def copies_in(self, folder: Path) -> dict[str, Path]:
        return {name: folder / place for name, place in self.copies.items()}

    def trials_by_variant(self, *, probes: bool = False) -> dict[str, list[Trial]]:
        """Each variant's or candidate's trials: all but the probes, or only the probes."""
        grouped: dict[str, list[Trial]] = {name: [] for name in self.variants}
        for trial in self.trials.values():
            if (trial.role == "probe") == probes:
                grouped.setdefault(trial.variant, []).append(trial)
        return grouped
