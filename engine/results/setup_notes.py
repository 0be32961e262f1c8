"""What hsx chose for a run, in the words of the plan, the result and the methods paragraph."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from engine.base.text import counted, listed
from engine.records.config import differences
from engine.records.network import Adaptation, Network
from engine.records.run import Run, Variant
from engine.spec import Train
from engine.spec.paths import short_name


def augmentations(train: Train) -> list[str]:
    used = {
        "mirroring": train.flip,
        f"shifts of up to {counted(train.crop or 0, 'pixel')}": train.crop,
        f"cutout of {train.cutout} pixels": train.cutout,
    }
    return [name for name, is_on in used.items() if is_on]


def run_facts(run: Run) -> str:
    """Say in one line what was trained, on which data and on which device."""
    spec, data = run.spec, run.data
    model = next(map(short_name, spec.model_names), "evolved networks")
    pretrained = "pretrained " if spec.model.weights != "none" and spec.model_names else ""
    synthetic = " (synthetic)" if data and data.synthetic else ""
    parts = [f"{pretrained}{model} on {short_name(spec.data.source)}{synthetic}"]
    if data:
        counts = " / ".join(f"{data.counts.get(split, 0):,}" for split in ("train", "val", "test"))
        parts.append(f"{counts} {'frames' if spec.is_video else 'images'}")
    used = {f"{trial.device} {trial.precision}" for trial in run.trials.values() if trial.device}
    return " · ".join([*parts, counted(spec.train.epochs, "epoch"), *sorted(used)])


def difference_notes(variants: Sequence[Variant]) -> list[str]:
    """A sentence for each variant but the first, with every way in which it differs from that."""
    return [
        f"{each.name} differs from {variants[0].name} in {changes(variants[0], each) or 'nothing'}."
        for each in variants[1:]
    ]


def changes(baseline: Variant, variant: Variant) -> str:
    found = differences(baseline, variant)
    return "; ".join(filter(None, (_change(key, *values, found) for key, values in found.items())))


def _change(key: str, before: Any, after: Any, found: Collection[str]) -> str:
    if key == "network.swaps":
        sites = [site for site in before | after if before.get(site) != after.get(site)]
        counts = Counter(short_name(after.get(site, "the stock activation")) for site in sites)
        return listed([f"{name} at {counted(count, 'site')}" for name, count in counts.items()])
    if key in ("network.genome", "network.adaptation"):  # Both follow from the network's name.
        return "" if "network.model" in found else key.replace("network.", "its ")
    after, before = (short_name(str("the data's own" if x is None else x)) for x in (after, before))
    return f"{key.removeprefix('network.')} ({after}, not {before})"


def run_notes(run: Run) -> list[str]:
    return [*(run.data.notes if run.data else ()), *adaptation_notes(run.networks())]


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
