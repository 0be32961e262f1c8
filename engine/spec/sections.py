"""The spec, and the sections that every kind of run uses."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from engine.base import limits
from engine.genomes.blocks import BLOCKS, block_name
from engine.spec import names
from engine.spec.base import ACTIVATION_NAMES, ActivationName, Section, Several, one_of, setting
from engine.spec.data import Data
from engine.spec.paths import file_of
from engine.spec.runtimes import TORCH, Runtime
from engine.spec.search import Search
from engine.spec.tcn import Tcn
from engine.spec.train import Train
from engine.spec.video import Phases

BASELINE = "baseline"
FIRST_SEEDS = 3
"""The fewest seeds that give a verdict."""

ModelName = Annotated[str, AfterValidator(names.check_model)]


class Model(Section):
    """The network."""

    genomes: dict[str, Any] = setting({}, "Genomes by name, for other settings to refer to.")
    name: ModelName = setting(
        "resnet18",
        "A built-in network, torchvision/NAME, timm/NAME, genome.json or nets.py:build.",
        choices=names.MODELS,
        path=True,
        basic=True,
    )
    weights: Annotated[str, AfterValidator(names.check_weights)] = setting(
        "none",
        "Weights to start from: none, pretrained, or a file.",
        choices=names.WEIGHTS,
        path=True,
        basic=True,
    )
    backbone: Annotated[str, AfterValidator(names.check_backbone)] | None = setting(
        None,
        "The frozen network that gives a temporal one its features: a pretrained one, "
        "nets.py:build, or a run's folder. none reads features/. Auto: for tcn, features/ if there "
        "is one, else resnet18.",
        choices=names.BACKBONES,
        path=True,
    )
    others: Several[ModelName] = setting(
        [], "More networks to compare. Each gets the swaps too.", choices=names.MODELS, path=True
    )
    add: Several[Annotated[str, AfterValidator(block_name)]] = setting(
        [], "Blocks to add to a genome, each giving a network to compare with it.", choices=BLOCKS
    )
    add_pairs: bool = setting(False, "Also add every pair of those blocks.")
    activations: dict[str, ActivationName] = setting(
        {},
        "The baseline's own activations, by group, group/band or site glob.",
        choices=ACTIVATION_NAMES,
        path=True,
    )


class Swap(Section):
    """The variants of a study: one for each activation, group and band, beside the baseline."""

    define: dict[str, Several[str]] = setting({}, "Groups of your own: a name and its site globs.")
    to: Several[ActivationName] = setting(
        [],
        "Activations to try, such as leakyrelu(0.2), prelu(channels) or acts.py:MyAct(beta=2).",
        choices=ACTIVATION_NAMES,
        path=True,
        basic=True,
    )
    groups: Several[Annotated[str, AfterValidator(names.check_group)]] = setting(
        ["all"],
        "Where to try them: groups, stage1, stage2, ..., or globs on site names.",
        choices=names.GROUPS,
        basic=True,
        min_length=1,
    )
    bands: Several[Annotated[str, AfterValidator(one_of("band", names.BANDS))]] = setting(
        [],
        "Positions within a block. None: every site in the group but its gates.",
        choices=names.BANDS,
        basic=True,
    )
    cells: Several[str] = setting(
        [], "Single group/band pairs, such as middle/a, in place of groups x bands."
    )

    @model_validator(mode="before")
    @classmethod
    def _no_activations_means_no_places(cls, given: Any) -> Any:
        """So that `--set swap.to=` trains any spec's baseline alone."""
        if isinstance(given, dict) and given.get("to") == []:
            return {key: given[key] for key in given if key not in ("groups", "bands", "cells")}
        return given

    @model_validator(mode="after")
    def _needs_an_activation(self) -> Self:
        if not self.to and (self.groups != ["all"] or self.bands or self.cells):
            raise ValueError('says where to swap but not what to; add to = ["hardswish"]')
        return self


class Spec(Section):
    """One experiment."""

    kind: Literal["study", "search"] = setting("study", "Compare variants, or evolve networks.")
    name: str = setting("", "What to call the run. Empty: after the spec's file.", basic=True)
    seeds: int | None = setting(
        None,
        f"Trials for each variant. Auto: {FIRST_SEEDS}, then more while they can settle a verdict.",
        basic=True,
        ge=1,
        le=limits.TRIALS,
    )
    max_seeds: int = setting(
        10, "The most seeds that auto gives a variant.", ge=FIRST_SEEDS, le=limits.TRIALS
    )
    metric: Annotated[str, AfterValidator(one_of("metric", names.METRICS))] = setting(
        "accuracy",
        "The score behind every choice and verdict. Those after log_loss are for video.",
        choices=names.METRICS,
        basic=True,
    )
    margin: float = setting(
        1.0,
        "A difference within this many points is equivalent. A point of log loss is 0.01.",
        basic=True,
        ge=0,
        le=100,
    )
    against: str = setting(BASELINE, "The variant that the others are compared with.")
    reuse: bool = setting(True, "Take equal finished trials from other runs in the runs folder.")
    seed: int = setting(0, "The first seed; it also seeds a search.", ge=0, lt=2**31)
    device: Annotated[str, AfterValidator(names.check_device)] = setting(
        "auto",
        "auto, cpu, cuda, cuda:1 or cuda:0,2. Auto: every usable GPU, else the CPU.",
        choices=("auto", "cpu", "cuda"),
    )
    workers: int | None = setting(
        None, "The most trials at once. Auto: as many as the devices hold.", ge=1
    )
    threads: int = setting(
        1, "CPU threads for each trial. Scores repeat exactly at a given number.", ge=1, le=1024
    )
    runtime: Runtime = setting(
        TORCH,
        "Where latency is measured. With onnxruntime-int8, scores and verdicts are the quantised "
        "network's too.",
    )
    keep: Literal["best", "all", "none"] = setting(
        "best", "Whose weights to keep: each variant's best seed on validation, all or none."
    )
    vary: dict[str, list[Any]] = setting(
        {}, 'A variant for each value of each setting, as in "train.lr" = [0.01, 0.1].'
    )
    variants: dict[str, dict[str, Any]] = setting(
        {}, "Named variants, each with its own settings of the model, the recipe or the input."
    )
    tune: dict[str, list[Any]] = setting(
        {},
        "Values of the recipe from which each variant picks its own on validation data, as in "
        '"train.lr" = [0.01, 0.03, 0.1]. Every combination is tried.',
    )
    labels: dict[str, str] = setting({}, "Your own names for variants, in exported tables.")
    data: Data = Data()
    model: Model = Model()
    train: Train = Train()
    swap: Swap = Swap()
    phases: Phases = Phases()
    tcn: Tcn = Tcn()
    search: Search = Search()

    @property
    def model_names(self) -> list[str]:
        """The networks that it names. A search for blocks makes its own."""
        if self.kind == "search" and self.search.space == "blocks":
            return []
        return [self.model.name, *self.model.others]

    @property
    def code_files(self) -> list[Path]:
        """The user's own Python files that it names."""
        used = [*self.model_names, *self.swap.to, *self.model.activations.values()]
        used += [self.model.backbone or ""]
        used += [*self.search.activations, *self.search.rivals, *self.varied_texts("model.")]
        return list(dict.fromkeys(file_of(name) for name in used if ".py:" in name))

    def varied_texts(self, prefix: str) -> list[str]:
        """The names and paths that variants give to the settings whose keys start with `prefix`."""
        pairs = [(key, value) for key, values in self.vary.items() for value in values]
        pairs += [pair for changes in self.variants.values() for pair in changes.items()]
        values = [value for key, value in pairs if key.startswith(prefix)]
        return [text for x in values for text in (x.values() if isinstance(x, dict) else [x])]

    @property
    def first_seeds(self) -> int:
        """The number of seeds that every variant of a study gets, whatever its scores."""
        return self.seeds or FIRST_SEEDS

    @property
    def most_seeds(self) -> int:
        return self.seeds or self.max_seeds

    def is_temporal(self, model: str) -> bool:
        """Whether this network reads whole videos' features. The backbone must be settled."""
        return model == names.TCN or (".py:" in model and self.model.backbone is not None)

    @property
    def reads_features(self) -> bool:
        """Whether its data is the source's `features/`. The plan settles an automatic backbone."""
        return self.model.backbone == "none"

    def with_backbone(self) -> Self:
        """Settle an automatic backbone. It stays open if no network needs one."""
        source = self.data.source
        has_tcn = names.TCN in (*self.model_names, *self.varied_texts("model.name"))
        if self.model.backbone is not None:
            return self
        if names.holds(source, "features") and (has_tcn or not names.holds(source, "videos")):
            backbone = "none"
        elif self.model.name == names.TCN:
            backbone = names.USUAL_BACKBONE
        else:
            return self
        return self.model_copy(
            update={"model": self.model.model_copy(update={"backbone": backbone})}
        )

    @property
    def is_video(self) -> bool:
        """A planned spec knows by its frame rate, wherever its data has gone since."""
        return self.phases.fps is not None or names.is_video_source(self.data.source)
