"""What hsx chose for a run, in the words of the plan, the result and the methods paragraph."""

from collections.abc import Iterable, Iterator

from engine.records.network import Adaptation, Network
from engine.records.run import Run
from engine.spec import Train
from engine.spec.paths import short_name


def augmentations(train: Train) -> list[str]:
    crop = train.crop or 0
    used = {
        "mirroring": train.flip,
        f"shifts of up to {crop} pixel{'s' * (crop != 1)}": crop,
        f"cutout of {train.cutout} pixels": train.cutout,
    }
    return [name for name, is_on in used.items() if is_on]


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
    if adaptation.classifiers:
        yield f"has its last layer, {' and '.join(adaptation.classifiers)}, rebuilt for the classes"
    for mode, key in adaptation.outputs.items():
        which = f"output {key + 1}" if isinstance(key, int) else f"'{key}'"
        yield f"returns several things in {mode}, of which only {which} is used"
    if functions := dict.fromkeys(call.function for call in adaptation.skipped):
        yield f"ends in {' and '.join(functions)}, which is skipped, since the loss takes logits"
    if adaptation.reshapes:
        yield "returns logits with an axis too few or too many, so they are reshaped"
    if adaptation.pads:
        yield "fails on a batch of one, so a single input is given twice, also for its latency"
