"""What a spec will do, worked out before anything trains. This process never imports torch."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.base import limits
from engine.base.child import in_child
from engine.base.errors import BadInput
from engine.base.text import counted
from engine.data.pictures import Pictures
from engine.data.sources import Outline, outline
from engine.experiments.networks import variant_of
from engine.experiments.squares import needs_the_square
from engine.experiments.study.variants import VariantPlanner, Variation, count_asked_for, variations
from engine.models.code_files import UserCode
from engine.models.descriptions import unfolded
from engine.models.inspection import built_digest, check_frozen, check_swaps, check_weights
from engine.models.pretrained import has_pretrained
from engine.records.metrics import METRICS
from engine.records.network import Network
from engine.records.run import Run, Variant
from engine.spec import Model, Spec, Train
from engine.spec.names import VIDEO_MODELS, WEIGHTS, is_video_source
from engine.spec.reading import BadSpec
from engine.spec.recipe import with_defaults
from engine.spec.sizes import size_of, size_text
from engine.spec.variations import grid_size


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
    shapes: dict[str, list[int]] = field(default_factory=dict)
    """The shape of each variant's input, by the variant's name."""
    notes: list[str] = field(default_factory=list)
    """Whole sentences on what the networks made hsx choose."""

    def networks(self) -> list[Network]:
        return [self.searched] if self.searched else [x.network for x in self.variants]

    @property
    def probes(self) -> int:
        return sum(len(variant.tuning.recipes) for variant in self.variants if variant.tuning)

    @property
    def trials(self) -> int:
        """The number of trials that a study has whatever its scores."""
        return self.probes + len(self.variants) * self.spec.first_seeds

    @property
    def most_trials(self) -> int:
        return most_trials(self.spec, self.variants)

    @property
    def preparation(self) -> str:
        """One sentence on what is done to an image or a frame."""
        return self.data.pictures.describe(size_of(self.data.shape[-2:]), self.spec.data.fit)

    def as_run(self, run_id: str) -> Run:
        return Run(
            id=run_id,
            created=time.time(),
            spec=self.spec,
            variants={variant.name: variant for variant in self.variants},
            left_out=self.left_out,
            searched=self.searched,
        )


def make_plan(spec: Spec, outline_of: Callable[[Spec], Outline] = outline) -> Plan:
    """A caller that plans often may give an `outline_of` that remembers its answers."""
    given = spec.model_copy(update={"model": unfolded(spec.model)}).with_backbone()
    _check_pairings(given)
    if given.kind == "study":
        check_trial_count(given, count_asked_for(given))
    data = outline_of(given)
    _check_metric(given, data)
    for each in variations(given, data.pictures.automatic_size)[1:]:
        _check_variation(each)
    # One process must try all of the user's code, to see what it imports.
    plan_networks = _plan_at_a_size_in_child if given.code_files else _plan_at_a_size
    fields = plan_networks(given, data.pictures, data.classes)
    plan = Plan(data=data.at_size(fields["spec"].data.size), **fields)
    spec = _resolved(plan.spec, data).model_copy(update={"train": _shared_recipe(plan, given)})
    return replace(plan, spec=spec)


def _shared_recipe(plan: Plan, given: Spec) -> Train:
    """The recipe to write into the spec. A setting stays open where variants fill it in unalike."""
    networks, train = plan.networks(), plan.spec.train
    if len({x.loads_weights for x in networks}) == 1 and not any(x.genome for x in networks):
        train = variant_of(plan.spec, "", networks[0]).train
    recipes = [each for x in plan.variants for each in x.recipes]
    automatic = (name for name, value in given.train if value is None)
    unalike = [name for name in automatic if len({getattr(x, name) for x in recipes}) > 1]
    return train.model_copy(update=dict.fromkeys(unalike))


@in_child
def _plan_at_a_size_in_child(spec: Spec, pictures: Pictures, classes: int) -> dict[str, Any]:
    return _plan_at_a_size(spec, pictures, classes)


def _plan_at_a_size(spec: Spec, pictures: Pictures, classes: int) -> dict[str, Any]:
    """Plan at the data's own shape, or at a square if a network takes nothing else."""
    asked = variations(spec, pictures.automatic_size)
    try:
        return _plan_networks(asked, classes)
    except BadInput:
        squares = variations(spec, pictures.square_size)
        if not (misfit := needs_the_square(asked, squares, classes)):
            raise
    note = (
        f"{misfit} does not take {size_text(pictures.automatic_size)}, the data's own shape, so "
        f"the automatic size is the square {size_text(pictures.square_size)}."
    )
    return _plan_networks(squares, classes) | {"notes": [note]}


def _plan_networks(asked: list[Variation], classes: int) -> dict[str, Any]:
    """The fields of a `Plan` that depend on its networks."""
    spec = with_defaults(asked[0].spec)
    fields: dict[str, Any]
    if spec.kind == "search":
        from engine.experiments.search.domains import plan_search

        searched, networks = plan_search(spec, asked[0].shape, classes)
        variation_of = dict.fromkeys(networks, asked[0])
        fields = {"spec": spec, "searched": searched}
        if searched:
            check_frozen(searched, [spec.train], asked[0].shape, classes)
    else:
        planner = VariantPlanner(asked, classes)
        variants, variation_of = list(planner.variants.values()), planner.variation_of
        check_trial_count(spec, len(variants))
        networks = {variant.name: variant.network for variant in variants}
        for each in variants:
            check_frozen(each.network, each.recipes, variation_of[each.name].shape, classes)
        for name in spec.labels:
            planner.named("labels", name)
        spec = spec.model_copy(update={"against": planner.named("against", spec.against)})
        fields = {"spec": spec, "variants": variants, "left_out": planner.left_out}
        fields["shapes"] = {k: x.input_shape(variation_of[k].shape) for k, x in networks.items()}

    stock, by_shape = {}, defaultdict[tuple[int, ...], dict[str, Network]](dict)
    for name, network in networks.items():
        weights, shape = variation_of[name].spec.model.weights, tuple(variation_of[name].shape)
        by_shape[shape][name] = network
        if weights not in WEIGHTS:
            stock[network.model, repr(network.genome), shape, weights] = network
    for (_, _, shape, weights), network in stock.items():
        check_weights(network, list(shape), classes, Path(weights))
    named = [*spec.code_files, *(file for x in networks.values() for file in x.code_files)]
    if named:
        from engine.models.code_search import gather_user_code

        for shape, alike in by_shape.items():
            check_swaps(alike, list(shape), classes)
        for variant in (x for x in fields.get("variants", ()) if x.network.uses_code):
            variant.built = built_digest(variant.network, variation_of[variant.name].shape, classes)
        fields["code"] = gather_user_code(dict.fromkeys(named))
    return fields


def most_trials(spec: Spec, variants: Iterable[Variant]) -> int:
    probes = [len(variant.recipes) if variant.tuning else 0 for variant in variants]
    return sum(probes) + len(probes) * (spec.most_seeds if len(probes) > 1 else spec.first_seeds)


def check_trial_count(spec: Spec, variants: int) -> None:
    probes = grid_size(spec)
    if variants * (spec.most_seeds + probes) > limits.TRIALS:
        each = f"{'up to ' * (spec.seeds is None)}{spec.most_seeds:,} seeds"
        each = f"({each} + {probes:,} combinations to tune)" if probes else each
        raise BadInput(
            f"{counted(variants, 'variant')} x {each} is over the limit of "
            f"{limits.TRIALS:,} trials; use fewer"
        )


def _check_metric(spec: Spec, data: Outline) -> None:
    metric, source = METRICS[spec.metric], spec.data.source
    if metric.needs_video and not spec.is_video:
        raise BadSpec({"metric": f"{metric.name} scores video, but {source} holds images"})
    if data.classes < metric.fewest_classes:
        problem = f"{metric.name} is always 100% on the {data.classes} classes of {source}"
        raise BadSpec({"metric": problem})


def _check_variation(variation: Variation) -> None:
    alone = variation.spec.model.model_copy(update={"others": []})
    try:
        _check_pairings(variation.spec.model_copy(update={"model": alone}))
    except BadSpec as error:
        raise BadInput(f"variant {variation.name}: {error}") from None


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
        if spec.train.freeze:
            problems["train.freeze"] = "needs a known network, but a search for blocks has none"
    if not video and spec.phases != Spec().phases:
        problems["phases"] = f"is for video, but {spec.data.source} has no videos/ folder"
    if spec.kind == "search" and spec.data.folds:
        problems["data.folds"] = (
            "is for studies: a search would choose networks on data that other folds test; "
            "search on one split, then export a pick and study it with folds"
        )
    if problems:
        raise BadSpec(problems)


def _resolved(spec: Spec, data: Outline) -> Spec:
    phases = spec.phases.model_copy(update={"fps": data.videos.fps} if data.videos else {})
    name = spec.name.strip() or f"{spec.kind}-{Path(spec.data.source).name}"
    return spec.model_copy(update={"phases": phases, "name": name})
