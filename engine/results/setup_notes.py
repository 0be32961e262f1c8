"""What hsx chose for a run, in the words of the plan, the result and the methods paragraph."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from engine.base.text import counted, listed
from engine.records.network import EXAMPLE_FRAMES, Adaptation, Backbone, Network
from engine.records.run import Run, Variant, differences
from engine.results.runtime_notes import runtime_notes, untrained_notes
from engine.spec import Train
from engine.spec.paths import short_name
from engine.spec.tcn import Tcn
from engine.spec.train import ALL_BUT_CLASSIFIER
from engine.spec.writing import as_typed


def augmentations(train: Train) -> list[str]:
    used = {
        f"resized crops of at least {100 * train.resized_crop:g}% of the area": (
            train.resized_crop < 1
        ),
        "TrivialAugment": train.trivial_augment,
        f"colour jitter of {train.colour_jitter:g}": train.colour_jitter,
        "mirroring": train.flip,
        f"shifts of up to {counted(train.crop or 0, 'pixel')}": train.crop,
        f"cutout of {train.cutout} pixels": train.cutout,
        f"time stretched up to {train.time_stretch or 1:g} times": (train.time_stretch or 1) > 1,
        f"feature noise of {train.feature_noise or 0:g}": train.feature_noise,
        f"feature dropout of {train.feature_dropout or 0:g}": train.feature_dropout,
        f"mixup (alpha {train.mixup or 0:g})": train.mixup,
        f"CutMix (alpha {train.cutmix:g})": train.cutmix,
    }
    return [name for name, is_on in used.items() if is_on]


def recipe_notes(train: Train) -> list[str]:
    """The rest of what a recipe turns on, as phrases that can follow "trained with"."""
    frozen = ["all but the classifier" if x == ALL_BUT_CLASSIFIER else x for x in train.freeze]
    used = {
        "balanced class weights": train.class_weights == "balanced",
        "square-root class weights": train.class_weights == "sqrt",
        f"a moving average of the weights (decay {train.ema or 0:g})": train.ema,
        f"gradients clipped to a norm of {train.clip_gradients:g}": train.clip_gradients,
        f"{listed(frozen)} frozen": frozen,
        f"a smoothing loss of weight {train.smoothing_loss or 0:g}": train.smoothing_loss,
        f"labels from three speeds (1 and {train.test_stretch or 1:g} times either way)": (
            (train.test_stretch or 1) > 1
        ),
    }
    return [name for name, is_on in used.items() if is_on]


def tcn_size(tcn: Tcn) -> str:
    layers = f"{counted(tcn.stages, 'stage')} of {counted(tcn.layers, 'layer')}"
    return f"{layers}, {tcn.width} wide, with dropout {tcn.dropout:g}"


def run_facts(run: Run) -> str:
    """Say in one line what was trained, on which data and on which device."""
    spec, data = run.spec, run.data
    model = next(map(short_name, spec.model_names), "evolved networks")
    pretrained = "pretrained " if spec.model.weights != "none" and spec.model_names else ""
    if (first := next(iter(run.networks()), None)) and first.features:
        pretrained, model = (
            "",
            f"{model} over {first.backbone.name if first.backbone else 'features'}",
        )
    synthetic = " (synthetic)" if data and data.synthetic else ""
    parts = [f"{pretrained}{model} on {short_name(spec.data.source)}{synthetic}"]
    if data:
        amounts = {"frames" if spec.is_video else "images": data.counts, "groups": data.groups}
        for unit, counts in amounts.items():
            shown = ("test",) if data.folds > 1 else ("train", "val", "test")
            figures = " / ".join(f"{counts.get(split, 0):,}" for split in shown)
            parts += [f"{figures} {unit}"] * bool(counts)
        parts += [f"{data.folds:,} folds"] * (data.folds > 1)
    used = {f"{trial.device} {trial.precision}" for trial in run.trials.values() if trial.device}
    return " · ".join([*parts, counted(spec.train.epochs, "epoch"), *sorted(used)])


def difference_notes(run: Run) -> list[str]:
    """A sentence for each variant, with every way in which it differs from the reference."""
    variants = list(run.variants.values())
    base = run.variants.get(run.reference) or next(iter(variants), None)
    return [
        f"{each.name} differs from {base.name} in {changes(base, each) or 'nothing'}."
        for each in variants
        if base and each is not base
    ]


def changes(baseline: Variant, variant: Variant) -> str:
    found = differences(baseline, variant)
    if "network.model" in found:  # Another network needs other adapting, which the notes give.
        found.pop("network.adaptation", None)
    found.pop("network.features", None)  # It follows from the backbone.
    if bool(baseline.network.features) != bool(variant.network.features):
        # One kind of network lacks these settings, so no value stands against another.
        found = {k: x for k, x in found.items() if None not in x or k == "network.backbone"}
    return "; ".join(words for key, values in found.items() for words in _change(key, *values))


def _change(key: str, before: Any, after: Any) -> Iterator[str]:
    name = key.removeprefix("network.")
    if name == "swaps":
        sites = [site for site in before | after if before.get(site) != after.get(site)]
        new, old = (_activations([x[site] for site in sites if site in x]) for x in (after, before))
        yield (new or "stock activations") + f" (not {old})" * bool(old)
    elif name == "genome":
        if before and after:
            yield from _block_changes(before, after)
            if before.get("dropout") != after.get("dropout"):
                yield f"dropout ({after.get('dropout', 0)}, not {before.get('dropout', 0)})"
    elif name == "backbone":
        new, old = (Backbone(**x).name if x else "none" for x in (after, before))
        yield f"backbone ({new}, not {old})" if new != old else "the backbone's input"
    elif name == "normalisation":
        yield f"input ({normalisation_text(after)}, not {normalisation_text(before)})"
    else:
        new, old = (short_name(as_typed(value)) or "none" for value in (after, before))
        yield f"{name} ({new}, not {old})"


def _activations(names: list[str]) -> str:
    counts = Counter(map(short_name, names))
    return listed([f"{name} at {counted(count, 'site')}" for name, count in counts.items()])


def _block_changes(before: Any, after: Any) -> Iterator[str]:
    from engine.genomes.genome import parse_genome

    old, new = ([*x.body, x.output] for x in map(parse_genome, (before, after)))
    for edit, start, stop, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        gone, added = (" ".join(x.label() for x in xs) for xs in (old[start:stop], new[first:last]))
        if edit == "insert":
            yield f"{added} added as block {first + 1}"
        elif edit != "equal":
            what = "other genes" if gone == added else f"{added or 'nothing'}, not {gone}"
            which = f"blocks {start + 1} to {stop}" if stop > start + 1 else f"block {start + 1}"
            yield f"{which} ({what})"


def normalisation_text(statistics: Sequence[list[float]] | None) -> str:
    """Write a mean and a deviation by channel, or once where all channels agree."""
    if statistics is None:
        return "the data's own mean and deviation"
    mean, std = (
        " ".join(f"{x:.3g}" for x in (xs if len(set(xs)) > 1 else xs[:1])) for xs in statistics
    )
    return f"mean {mean}, deviation {std}"


def run_notes(run: Run) -> list[str]:
    return [*run.device_notes, *method_notes(run)]


def method_notes(run: Run) -> list[str]:
    """The notes that bear on the method, without the troubles of the machine."""
    measuring = [*runtime_notes(run.spec), *untrained_notes(run.spec, run.variants.values())]
    lost = [f"This hsx cannot follow the stored setting {x}." for x in dict.fromkeys(run.outdated)]
    return [
        *(run.data.notes if run.data else ()),
        *network_notes(run.networks()),
        *measuring,
        *lost,
    ]


def network_notes(networks: Sequence[Network]) -> list[str]:
    return [*backbone_notes(networks), *adaptation_notes(networks)]


def backbone_notes(networks: Sequence[Network]) -> list[str]:
    """A sentence on each backbone, and on what a temporal network's latency covers."""
    notes = []
    for network in networks:
        if backbone := network.backbone:
            built = "as its code builds it" if backbone.is_own_code else "untrained"
            origin = {"none": built, "pretrained": "pretrained"}
            what = "clips of " * (len(backbone.shape) == 4) + " × ".join(
                map(str, backbone.shape[1:])
            )
            kinds = "its maps' means" + ", and their changes between frames" * (
                len(backbone.shape) == 3
            )
            notes.append(
                f"{backbone.name} ({origin.get(backbone.weights, 'trained')}, frozen) turns {what} "
                f"pixels into {network.features:,} features a frame: {kinds}."
            )
            if backbone.run:
                notes.append(
                    f"If {backbone.name} learnt from re-encoded copies of the held-out videos, or "
                    "from images cut from them, the scores measure memory; hsx cannot see that."
                )
    if any(network.causal for network in networks):
        notes.append("Temporal networks and their features are causal: they read no later frame.")
    if any(network.features for network in networks):
        notes.append(
            f"A temporal network is timed alone, in one pass over {EXAMPLE_FRAMES} frames, so only "
            "variants with the reference's backbone get a latency."
        )
    return list(dict.fromkeys(notes))


def adaptation_notes(networks: Iterable[Network]) -> list[str]:
    """A sentence for each change that hsx makes to a network so that it returns logits."""
    adaptations = {each.model: each.adaptation for each in networks if each.adaptation}
    return [
        f"{short_name(model)} {change}."
        for model, adaptation in adaptations.items()
        for change in _changes(adaptation)
    ]


def _changes(adaptation: Adaptation) -> Iterator[str]:
    if adaptation.class_argument:
        yield f"gets the number of classes as {adaptation.class_argument}"
    if adaptation.feature_argument:
        yield f"gets the number of features as {adaptation.feature_argument}"
    if adaptation.takes_mask:
        yield "gets a mask of ones as its second input"
    if adaptation.loads_weights:
        yield "loads weights in its own code, so the default rate is that for fine-tuning"
    if adaptation.classifiers:
        yield f"has its last layer, {' and '.join(adaptation.classifiers)}, rebuilt for the classes"
    for mode, key in adaptation.outputs.items():
        yield f"returns several things in {mode}, of which only output[{key!r}] is used"
    if functions := dict.fromkeys(call.function for call in adaptation.skipped):
        yield f"ends in {' and '.join(functions)}, which is skipped, since the loss takes logits"
    if adaptation.reshapes:
        yield "returns logits with an axis too few or too many, so they are reshaped"
    if adaptation.pads:
        yield "fails on a batch of one, so a single input is given twice, also for its latency"
