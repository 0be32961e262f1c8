"""What a spec will do, worked out before anything trains. This process never imports torch."""

from dataclasses import dataclass
from pathlib import Path

from engine import limits
from engine.data.sources import Outline, outline
from engine.errors import BadInput
from engine.experiments.variants import plan_variants
from engine.models.descriptions import unfolded
from engine.models.pretrained import has_pretrained
from engine.spec import Spec
from engine.spec.names import VIDEO_MODELS, is_video_source
from engine.spec.reading import BadSpec
from engine.store.records import Variant
from engine.training.recipe import with_augmentation, with_optimiser


@dataclass(frozen=True)
class Plan:
    spec: Spec
    """With hsx's choices filled in."""
    data: Outline
    variants: list[Variant]
    left_out: list[str]

    @property
    def trials(self) -> int:
        """Of a study."""
        return len(self.variants) * self.spec.seeds


def make_plan(spec: Spec) -> Plan:
    spec = spec.model_copy(update={"model": unfolded(spec.model)})
    _check_pairings(spec)
    data = outline(spec)
    spec = _resolved(spec, data)
    if spec.kind == "search":
        from engine.experiments.search_domains import check_search

        check_search(spec, data)
        return Plan(spec, data, [], [])
    swap = spec.swap
    places = len(swap.cells) or len(swap.groups) * max(1, len(swap.bands))
    check_trial_count(spec, 1 + len(swap.to) * places + len(spec.model.others))
    variants, left_out = plan_variants(spec, data.shape, data.classes)
    check_trial_count(spec, len(variants))
    return Plan(spec, data, variants, left_out)


def check_trial_count(spec: Spec, variants: int) -> None:
    if variants * spec.seeds > limits.TRIALS:
        raise BadInput(
            f"{variants:,} variants x {spec.seeds:,} seeds is over the limit of "
            f"{limits.TRIALS:,} trials; use fewer of either"
        )


def model_names(spec: Spec) -> list[str]:
    """The networks that the spec names. A search for blocks makes its own."""
    if spec.kind == "search" and spec.search.space == "blocks":
        return []
    return [spec.model.name, *spec.model.others]


def _check_pairings(spec: Spec) -> None:
    """Faults that lie between two settings, each of which is fine alone."""
    video = is_video_source(spec.data.source)
    problems = {}
    for name in model_names(spec):
        if video != (name in VIDEO_MODELS) and ".py:" not in name:
            holds, way_out = ("videos", "x3d_m") if video else ("images", "resnet18")
            problems["model.name"] = (
                f"{Path(name).name} does not take {holds}, which {spec.data.source} holds; "
                f"choose a model such as {way_out}, or other data"
            )
        if spec.model.weights == "pretrained" and not has_pretrained(name):
            problems["model.weights"] = f"{name} has no pretrained weights; use none or a file"
    if not video and spec.phases != Spec().phases:
        problems["phases"] = f"is for video, but {spec.data.source} has no videos/ folder"
    if problems:
        raise BadSpec(problems)


def _resolved(spec: Spec, data: Outline) -> Spec:
    video, size = data.videos is not None, data.shape[-1]
    mirror = not video and spec.data.source != "digits"
    train = with_augmentation(spec.train, size=size, mirror=mirror)
    names = model_names(spec)
    if names and not any(n in spec.model.genomes or n.lower().endswith(".json") for n in names):
        train = with_optimiser(train, video=video)
    phases = spec.phases.model_copy(update={"fps": data.videos.fps} if data.videos else {})
    return spec.model_copy(
        update={
            "phases": phases,
            "name": spec.name.strip() or f"{spec.kind}-{Path(spec.data.source).name}",
            "data": spec.data.model_copy(update={"size": size}),
            "train": train,
        }
    )
