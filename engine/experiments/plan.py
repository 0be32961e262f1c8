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
from engine.base.text import counted, listed
from engine.data.pictures import Pictures
from engine.data.sources import Outline, outline
from engine.experiments.backbones import refuse_seen_videos, run_folder
from engine.experiments.networks import variant_of
from engine.experiments.pairings import check_metric, check_pairings, check_variation
from engine.experiments.squares import needs_the_square
from engine.experiments.study.variants import VariantPlanner, Variation, count_asked_for, variations
from engine.experiments.untrained import random_part, with_seeds_that_matter
from engine.models.code_files import UserCode
from engine.models.deployable import check_deployable
from engine.models.descriptions import unfolded
from engine.models.freezing_check import check_frozen
from engine.models.inspection import built_digest, check_swaps, check_weights
from engine.records.network import Network
from engine.records.run import Rival, Run, Variant
from engine.spec import Spec, Train
from engine.spec.names import WEIGHTS
from engine.spec.recipe import with_defaults, without_effect
from engine.spec.runtimes import TORCH, require_onnx
from engine.spec.sizes import size_text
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
    rivals: list[Rival] = field(default_factory=list)
    code: UserCode | None = None
    shapes: dict[str, list[int]] = field(default_factory=dict)
    """The shape of each variant's input, by the variant's name."""
    notes: list[str] = field(default_factory=list)
    """Whole sentences on what the networks made hsx choose."""

    def networks(self) -> list[Network]:
        own = [self.searched] if self.searched else [x.network for x in self.variants]
        return own + [rival.network for rival in self.rivals]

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
        assert self.spec.data.size
        return self.data.preparation(self.spec.data.size, self.spec.data.fit)

    def as_run(self, run_id: str) -> Run:
        return Run(
            id=run_id,
            created=time.time(),
            spec=self.spec,
            variants={variant.name: variant for variant in self.variants},
            left_out=self.left_out,
            searched=self.searched,
            rivals={rival.name: rival for rival in self.rivals},
        )


def make_plan(spec: Spec, outline_of: Callable[[Spec], Outline] = outline) -> Plan:
    """A caller that plans often may give an `outline_of` that remembers its answers."""
    given = spec.model_copy(update={"model": unfolded(spec.model)}).with_backbone()
    check_pairings(given)
    if given.runtime != TORCH:
        require_onnx(f'runtime = "{given.runtime}"')
    if given.kind == "study":
        check_trial_count(given, count_asked_for(given))
    elif given.search.rivals:
        check_trial_count(given, len(given.search.finalists) + len(given.search.rivals))
    data = outline_of(given)
    check_metric(given, data)
    asked = variations(given, data.pictures.automatic_size)
    for each in asked[1:]:
        check_variation(each, given)
    for own in {each.spec.model.backbone: each.spec for each in asked}.values():
        refuse_seen_videos(own, data)
    # One process must try all of the user's code, to see what it imports.
    has_code = given.code_files or any(run_folder(each.spec) for each in asked)
    plan_networks = _plan_at_a_size_in_child if has_code else _plan_at_a_size
    features = data.shape[0] if given.reads_features else None
    fields = plan_networks(given, data.pictures, data.classes, features)
    plan = Plan(data=data.at_size(fields["spec"].data.size), **fields)
    spec = _resolved(plan.spec, data).model_copy(update={"train": _shared_recipe(plan, given)})
    return replace(plan, spec=spec, notes=plan.notes + _notes_on_idle_settings(given, plan))


def _notes_on_idle_settings(given: Spec, plan: Plan) -> list[str]:
    kinds = {bool(network.features) for network in plan.networks()}
    notes = []
    if plan.data.folds > 1 and given.data.test_share != Spec().data.test_share:
        notes.append("The folds decide what is tested, so nothing follows data.test_share.")
    if True in kinds and (keys := without_effect(given.train, temporal=True)):
        notes.append(
            "A temporal network takes one whole video's features a step, so it ignores "
            f"{listed(keys)}."
        )
    idle = without_effect(given.train, temporal=False) + ["[tcn]"] * (given.tcn != Spec().tcn)
    if True not in kinds and (idle := idle + ["model.backbone"] * bool(given.model.backbone)):
        notes.append(f"No network is a temporal one, so nothing follows {listed(idle)}.")
    return notes


def _shared_recipe(plan: Plan, given: Spec) -> Train:
    """The recipe to write into the spec. A setting stays open where variants fill it in unalike."""
    networks, train = plan.networks(), plan.spec.train
    # A search for blocks names no network, and what it leaves open evolves.
    is_given = given.model_names and not any(x.genome for x in networks)
    if is_given and len({x.loads_weights for x in networks}) == 1:
        train = variant_of(plan.spec, "", networks[0]).train
    recipes = [each for x in plan.variants for each in x.recipes]
    automatic = (name for name, value in given.train if value is None)
    unalike = [name for name in automatic if len({getattr(x, name) for x in recipes}) > 1]
    own = {name: value for name, value in given.train if value is not None}
    return train.model_copy(update=own | dict.fromkeys(unalike))


@in_child
def _plan_at_a_size_in_child(
    spec: Spec, pictures: Pictures, classes: int, features: int | None
) -> dict[str, Any]:
    return _plan_at_a_size(spec, pictures, classes, features)


def _plan_at_a_size(
    spec: Spec, pictures: Pictures, classes: int, features: int | None
) -> dict[str, Any]:
    """Plan at the data's own shape, or at a square if a network takes nothing else."""
    asked = variations(spec, pictures.automatic_size, features)
    try:
        return _plan_networks(asked, classes)
    except BadInput:
        squares = variations(spec, pictures.square_size, features)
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
        from engine.experiments.search.rivals import plan_rivals

        searched, networks = plan_search(spec, asked[0].shape, classes)
        rivals = plan_rivals(asked[0].spec, asked[0].shape, classes)
        for rival in rivals:
            check_frozen(rival.network, [rival.train], asked[0].shape, classes)
            networks[f"the rival {rival.name}"] = rival.network
        variation_of = dict.fromkeys(networks, asked[0])
        fields = {"spec": spec, "searched": searched, "rivals": rivals}
        if searched:
            check_frozen(searched, [spec.train], asked[0].shape, classes)
    else:
        planner = VariantPlanner(asked, classes)
        variants, variation_of = list(planner.variants.values()), planner.variation_of
        check_trial_count(spec, len(variants))
        networks = {variant.name: variant.network for variant in variants}
        for each in variants:
            check_frozen(each.network, each.recipes, variation_of[each.name].shape, classes)
            if not any(recipe.epochs for recipe in each.recipes):
                each.untrained = random_part(each, variation_of[each.name], classes)
        spec = with_seeds_that_matter(spec, variants)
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
    for shape, alike in by_shape.items() if spec.runtime != TORCH else ():
        check_deployable(alike, list(shape), classes, spec.runtime)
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


def _resolved(spec: Spec, data: Outline) -> Spec:
    phases = spec.phases.model_copy(update={"fps": data.videos.fps} if data.videos else {})
    name = spec.name.strip() or f"{spec.kind}-{Path(spec.data.source).name}"
    return spec.model_copy(update={"phases": phases, "name": name})
