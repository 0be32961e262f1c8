"""Gathering a run's data and starting weights, and making sure that they have not changed."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.base.cache import OnProgress, content_digest
from engine.base.errors import BadInput
from engine.data.sources import Prepared, prepare
from engine.data.splits import SPLIT_TITLES
from engine.experiments.code_digests import CodeDigests
from engine.experiments.copies import CODE
from engine.experiments.networks import channel_notes
from engine.models.code_files import CodeCopy
from engine.models.pretrained import find_weights, normalisation_of
from engine.records.config import Input, Setup, TrialConfig
from engine.records.data import DataInfo
from engine.records.events import DataPrepared
from engine.records.examples import Examples
from engine.records.run import Run, Variant
from engine.spec import Spec
from engine.spec.paths import relocated, short_name
from engine.spec.runtimes import INT8
from engine.spec.sizes import size_of
from engine.system.environment import versions
from engine.training.jobs import InputFiles


@dataclass(frozen=True)
class RunInputs:
    """The prepared data and the files that all trials of a run share."""

    data: DataInfo
    files: InputFiles
    digests: dict[str, str] = field(default_factory=dict)
    """The digest of each model's starting weights, by its name."""
    code: CodeDigests | None = None
    examples: Examples = field(default_factory=Examples)
    varied: dict[str, "RunInputs"] = field(default_factory=dict)
    """The same for each variant that has other weights or another input than the spec."""
    enlarged: "RunInputs | None" = None
    """The same at the size of a search's twins, if it scales them by resolution."""

    def config(self, spec: Spec, setup: Setup, **changes: Any) -> TrialConfig:
        """Complete `setup` to the config of the run's first seed, with `changes` to its fields."""
        network, data = setup.network, self.data
        mean, std = network.for_its_channels(network.normalisation or (data.mean, data.std))
        digests = {
            "weights": self.digests.get(network.model),
            "code": self.code and self.code.of(network),
        }
        if backbone := network.backbone:
            digests["backbone"] = self.digests.get(backbone.key)
            digests["backbone code"] = self.code and self.code.of(backbone.network)
        if network.features:
            mean, std = [], []  # Each fold takes them from its own training videos.
        if spec.runtime == INT8:
            digests |= versions(("onnxruntime",))
        names = {"source": short_name(spec.data.source)}
        names |= {"groups": short_name(spec.data.groups)} if spec.data.groups else {}
        return TrialConfig(
            network=network,
            train=setup.train,
            role="seed",
            seed=spec.seed,
            input=Input(
                fingerprint=data.fingerprint,
                split=spec.data.model_copy(update=names),
                folds=data.folds,
                fullest_folds=data.fullest_folds,
                partition=data.partition,
                classes=len(data.classes),
                shape=network.input_shape(data.shape),
                mean=mean,
                std=std,
                pixel_range=data.pixel_range,
            ),
            digests={name: digest for name, digest in digests.items() if digest},
            phases=spec.phases if spec.is_video else None,
            strict_viterbi=spec.is_video and data.is_format_1,
            metric=spec.metric,
            threads=spec.threads,
            runtime=spec.runtime,
        ).model_copy(update=changes)

    def config_of(self, run: Run, variant: Variant) -> TrialConfig:
        config = self.varied.get(variant.name, self).config(run.spec_of(variant), variant)
        if variant.built:
            config.digests["built"] = variant.built
        if variant.tuning and len(set(variant.tuning.by_fold)) > 1:
            config.fold_recipes = [variant.tuning.recipes[x] for x in variant.tuning.by_fold]
        return config


def gather(run: Run, folder: Path, progress: OnProgress) -> tuple[RunInputs, DataPrepared]:
    """`folder` is the run's own, which holds its copies of the user's files."""
    spec, copies = run.spec, run.copies_in(folder)
    has_trained = any(trial.losses or trial.outcome for trial in run.trials.values())
    earlier = run.data if has_trained else None
    groups = _by_input(run)
    models = [x.network.model for x in groups.pop(spec.model_dump_json(), [])]
    rivals = [rival.network.model for rival in run.rivals.values()]
    names = list(dict.fromkeys([*spec.model_names, *models, *rivals]))
    copy = CodeCopy.around(folder / CODE)
    code = CodeDigests(copy, copies) if copy else None
    backbones = _backbone_weights(run, copies, progress)
    inputs, prepared = _gather(spec, names, backbones, copies, code, progress, earlier)
    if earlier:
        kept = {"mean": earlier.mean, "std": earlier.std}
        inputs = replace(inputs, data=inputs.data.model_copy(update=kept))
    data, weights = inputs.data, inputs.files.weights
    _require_defined_metric(spec, data)

    digests = [(file, inputs.digests[name]) for name, file in weights.items()]
    for variants in groups.values():
        names = list(dict.fromkeys(variant.network.model for variant in variants))
        own, _ = _gather(
            run.spec_of(variants[0]), names, backbones, copies, code, progress, earlier
        )
        if own.data.counts["test"] != data.counts["test"] or not (
            spec.is_video or own.data.test_fingerprint == data.test_fingerprint
        ):
            raise BadInput(f"variant {variants[0].name} would have other test data than the rest")
        inputs.varied.update({variant.name: own for variant in variants})
        digests += [(file, own.digests[name]) for name, file in own.files.weights.items()]
    code_files = [copies.get(str(file), file) for file in spec.code_files]
    digests += [(file, _digest(file)) for file in code_files]
    by_file = {str(file): digest for file, digest in digests}
    notes = [*data.notes, *channel_notes(run.networks(), is_grey=data.is_grey)]
    data = data.model_copy(update={"notes": notes})
    event = DataPrepared(data=data, videos=prepared.videos, file_digests=list(by_file.values()))
    if has_trained:
        _refuse_changes(run, event, list(by_file))
    if spec.kind == "search" and spec.search.scaling == "resolution":
        sides = [spec.search.scaled_side(side) for side in data.shape[-2:]]
        size = spec.data.model_copy(update={"size": size_of(sides)})
        larger = prepare(spec.model_copy(update={"data": size}), progress, data)
        info = data.model_copy(update={"shape": larger.info.shape})
        files = replace(inputs.files, entry=larger.entry)
        inputs = replace(inputs, enlarged=replace(inputs, data=info, files=files))
    return inputs, event


def _by_input(run: Run) -> dict[str, list[Variant]]:
    """Group the variants that share their starting weights and their input, by their spec."""
    groups: dict[str, list[Variant]] = {}
    for variant in run.variants.values() if run.spec.kind == "study" else ():
        groups.setdefault(run.spec_of(variant).model_dump_json(), []).append(variant)
    return groups


def _gather(
    spec: Spec,
    names: list[str],
    backbones: dict[str, Path],
    copies: dict[str, Path],
    code: CodeDigests | None,
    progress: OnProgress,
    earlier: DataInfo | None,
) -> tuple[RunInputs, Prepared]:
    """Gather the data as `spec` has it, and the starting weights of the networks in `names`."""
    if spec.model.weights == "pretrained":
        progress("fetching pretrained weights", 0, 1)
    start = relocated(spec.model.weights, copies)
    weights = {name: file for name in names if (file := find_weights(start, name))}
    weights |= backbones
    prepared = prepare(spec, progress, earlier)
    data = prepared.info
    if names and not spec.is_temporal(names[0]) and (first := normalisation_of(start, names[0])):
        data = data.model_copy(update={"mean": first[0], "std": first[1]})
    digests = {name: _digest(file) for name, file in weights.items()}
    files = InputFiles(prepared.entry, prepared.partition, weights, copies)
    return RunInputs(data, files, digests, code, prepared.examples), prepared


def _backbone_weights(run: Run, copies: dict[str, Path], progress: OnProgress) -> dict[str, Path]:
    found = {}
    for backbone in {x.backbone.key: x.backbone for x in run.networks() if x.backbone}.values():
        progress("fetching the backbone's weights", 0, 1)
        if file := find_weights(relocated(backbone.weights, copies), backbone.network.model):
            found[backbone.key] = file
    return found


def _digest(file: Path) -> str:
    try:
        return content_digest([file])
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None


def _require_defined_metric(spec: Spec, data: DataInfo) -> None:
    held_out = [split for split in ("val", "test") if data.class_counts.get(split)]
    for split in held_out if spec.metric == "auc" else ():
        if sum(map(bool, data.class_counts[split])) < 2:
            raise BadInput(
                f"the {SPLIT_TITLES[split]} set of {spec.data.source} holds one class only, so it "
                f"has no AUC; raise data.{split}_share, or choose another metric"
            )


def _refuse_changes(run: Run, now: DataPrepared, files: list[str]) -> None:
    assert run.data
    changed = [
        file
        for file, before, after in zip(files, run.file_digests, now.file_digests, strict=False)
        if before != after
    ]
    if (run.data.fingerprint, run.data.classes) != (now.data.fingerprint, now.data.classes):
        reading = ", or how hsx reads its labels," * (run.data.is_format_1 and run.spec.is_video)
        changed.insert(0, f"the data in {run.spec.data.source}{reading}")
    elif run.data.partition != now.data.partition:
        changed.insert(0, f"the division of {run.spec.data.source} into groups and folds")
    if changed:
        raise BadInput(
            f"{changed[0]} has changed since this run began, so new trials could not be compared "
            "with its earlier ones; restore it, or start a new run"
        )
