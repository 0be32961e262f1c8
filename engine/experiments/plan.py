"""What a spec will do, worked out before anything trains. This process never imports torch."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.base import limits
from engine.base.child import in_child
from engine.base.errors import BadInput
from engine.data.sources import Outline, outline
from engine.experiments.variants import plan_variants, variant_of
from engine.models.code_files import UserCode
from engine.models.descriptions import unfolded
from engine.models.inspection import check_swaps, check_weights
from engine.models.pretrained import has_pretrained
from engine.records.network import Network
from engine.records.run import Variant
from engine.spec import Model, Spec
from engine.spec.names import VIDEO_MODELS, WEIGHTS, is_video_source
from engine.spec.reading import BadSpec
from engine.spec.recipe import MIRRORED_SOURCES, for_fine_tuning, with_augmentation


@dataclass(frozen=True)
class Plan:
    spec: Spec
    """The spec, with hsx's choices filled in."""
    data: Outline
    variants: list[Variant] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    searched: Network | None = None
    """The stock network whose activations a search evolves."""
    code: UserCode | None = None

    def networks(self) -> list[Network]:
        return [self.searched] if self.searched else [x.network for x in self.variants]

    @property
    def trials(self) -> int:
        """The number of trials in a study."""
        return len(self.variants) * self.spec.seeds


def make_plan(spec: Spec) -> Plan:
    spec = spec.model_copy(update={"model": unfolded(spec.model)})
    _check_pairings(spec)
    data = outline(spec)
    spec = _resolved(spec, data)
    swap = spec.swap
    places = len(swap.cells) or len(swap.groups) * max(1, len(swap.bands))
    if spec.kind == "study":
        check_trial_count(spec, 1 + len(swap.to) * places + len(spec.model.others))
    # One process must try all of the user's code, to see what it imports.
    plan_networks = _plan_networks_in_child if spec.code_files else _plan_networks
    return _with_shared_recipe(Plan(spec, data, **plan_networks(spec, data.shape, data.classes)))


def _with_shared_recipe(plan: Plan) -> Plan:
    """Write the recipe into the spec, unless a genome or a network has a rate of its own."""
    networks = plan.networks()
    if len({x.loads_weights for x in networks}) != 1 or any(x.genome for x in networks):
        return plan
    train = variant_of(plan.spec, "", networks[0]).train
    return replace(plan, spec=plan.spec.model_copy(update={"train": train}))


@in_child
def _plan_networks_in_child(spec: Spec, shape: list[int], classes: int) -> dict[str, Any]:
    return _plan_networks(spec, shape, classes)


def _plan_networks(spec: Spec, shape: list[int], classes: int) -> dict[str, Any]:
    """The fields of a `Plan` that depend on its networks."""
    fields: dict[str, Any]
    if spec.kind == "search":
        from engine.experiments.search.domains import plan_search

        searched, networks = plan_search(spec, shape, classes)
        fields = {"searched": searched}
    else:
        variants, left_out = plan_variants(spec, shape, classes)
        check_trial_count(spec, len(variants))
        networks = {variant.name: variant.network for variant in variants}
        fields = {"variants": variants, "left_out": left_out}
    if spec.model.weights not in WEIGHTS:
        stock = {(each.model, repr(each.genome)): each for each in networks.values()}
        for network in stock.values():
            check_weights(network, shape, classes, Path(spec.model.weights))
    if named := spec.code_files:
        from engine.models.code_search import gather_user_code

        check_swaps(networks, shape, classes)
        fields["code"] = gather_user_code(named)
    return fields


def check_trial_count(spec: Spec, variants: int) -> None:
    if variants * spec.seeds > limits.TRIALS:
        raise BadInput(
            f"{variants:,} variants x {spec.seeds:,} seeds is over the limit of "
            f"{limits.TRIALS:,} trials; use fewer of either"
        )


def _check_pairings(spec: Spec) -> None:
    """Faults that lie between two settings, each of which is fine alone."""
    video = is_video_source(spec.data.source)
    problems = {}
    for name in spec.model_names:
        if video != (name in VIDEO_MODELS) and ".py:" not in name:
            holds, way_out = ("videos", "x3d_m") if video else ("images", "resnet18")
            problems["model.name"] = (
                f"{Path(name).name} does not take {holds}, which {spec.data.source} holds; "
                f"choose a model such as {way_out}, or other data"
            )
        if spec.model.weights == "pretrained" and not has_pretrained(name):
            problems["model.weights"] = f"{name} has no pretrained weights; use none or a file"
    if not spec.model_names:
        for key in ("name", "weights", "activations"):
            if getattr(spec.model, key) != getattr(Model(), key):
                problems[f"model.{key}"] = (
                    "has no effect, as a search for blocks trains networks of its own from "
                    'scratch; remove it, or set search.space = "activations"'
                )
    if not video and spec.phases != Spec().phases:
        problems["phases"] = f"is for video, but {spec.data.source} has no videos/ folder"
    if problems:
        raise BadSpec(problems)


def _resolved(spec: Spec, data: Outline) -> Spec:
    size = data.shape[-1]
    train = with_augmentation(spec.train, size=size, mirror=spec.data.source in MIRRORED_SOURCES)
    if spec.model.weights != "none":
        train = for_fine_tuning(train)
    phases = spec.phases.model_copy(update={"fps": data.videos.fps} if data.videos else {})
    return spec.model_copy(
        update={
            "phases": phases,
            "name": spec.name.strip() or f"{spec.kind}-{Path(spec.data.source).name}",
            "data": spec.data.model_copy(update={"size": size}),
            "train": train,
        }
    )
