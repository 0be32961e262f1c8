"""Working out a study's variants from its spec."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from engine.base.errors import BadInput, suggest
from engine.experiments.networks import (
    applied,
    network_named,
    plan_baseline,
    plan_network,
    variant_of,
)
from engine.genomes.activations import label_of
from engine.models.descriptions import unfolded
from engine.models.inspection import NetworkInfo
from engine.models.sites import select
from engine.records.network import Network
from engine.records.run import Tuning, Variant
from engine.spec import Spec
from engine.spec.fields import settings
from engine.spec.names import WEIGHTS
from engine.spec.paths import short_name, with_each_text
from engine.spec.recipe import with_defaults
from engine.spec.sections import BASELINE
from engine.spec.sizes import Size, sides_of
from engine.spec.variations import INPUT_KEYS, Changes, grid, tuned_keys, with_changes
from engine.spec.writing import as_typed


@dataclass(frozen=True)
class Variation:
    """The spec as one variant changes it. Its size is set, and its recipe is still open."""

    name: str
    changes: Changes
    spec: Spec
    features: int | None = None
    """The number of features a frame, if the data consists of features."""

    @property
    def shape(self) -> list[int]:
        """The shape of one example, in RGB, or that of one frame's features."""
        if self.features:
            return [self.features]
        assert self.spec.data.size
        frames = [self.spec.phases.clip_length] * self.spec.is_video
        return [3, *frames, *sides_of(self.spec.data.size)]


def variations(spec: Spec, automatic_size: Size, features: int | None = None) -> list[Variation]:
    """The baseline, then each value in `[vary]`, then each of `[variants]`."""
    asked: list[tuple[str, Changes]] = [(BASELINE, {})]
    for key, values in spec.vary.items():
        asked += [(f"{key}={as_typed(with_each_text(x, short_name))}", {key: x}) for x in values]
    for name, changes in spec.variants.items():
        if name == BASELINE or not name.strip():
            raise BadInput(f"variants: '{name}' cannot name a variant; the spec is the baseline")
        asked.append((name, changes))

    found = []
    for name, changes in asked:
        own = with_changes(spec, changes)
        sized = own.data.model_copy(update={"size": own.data.size or automatic_size})
        own = own.model_copy(update={"data": sized, "model": unfolded(own.model)})
        found.append(Variation(name, changes, own, features))
    return found


def count_asked_for(spec: Spec) -> int:
    """The number of variants before any is left out, without a look at the networks."""
    swaps = len(spec.swap.to) * len(_selectors(spec))
    varied = sum(map(len, spec.vary.values())) + len(spec.variants)
    return (1 + len(spec.model.others)) * (1 + swaps) + varied


class VariantPlanner:
    """Gathers the variants, baseline first, and leaves out each that equals an earlier one."""

    def __init__(self, asked: list[Variation], classes: int) -> None:
        self.variants: dict[str, Variant] = {}
        self.variation_of: dict[str, Variation] = {}
        self.left_out: list[str] = []
        """Each variant that is not trained, with its reason."""
        self._classes = classes
        self._input_keys = [key for key in INPUT_KEYS if any(key in x.changes for x in asked)]
        self._twins: dict[str, str] = {}
        self._by_setup: dict[str, str] = {}
        self._planned: dict[str, tuple[Network, NetworkInfo]] = {}

        base, *others = asked
        self._add_swaps_and_other_networks(base)
        for variation in others:
            self._add_variation(variation)
        if self.left_out and len(self.variants) == 1:
            reasons = "".join(f"\n  {reason}" for reason in self.left_out)
            hint = "\n`hsx sites MODEL` lists the groups and bands" * bool(base.spec.swap.to)
            raise BadInput(f"no variant differs from the baseline:{reasons}{hint}")

    def named(self, key: str, name: str) -> str:
        """The variant that setting `key` means by `name`, which may be its left-out twin's."""
        if name not in self.variants and name not in self._twins:
            raise BadInput(f"{key}: there is no variant '{name}'; {suggest(name, self.variants)}")
        return name if name in self.variants else self._twins[name]

    def _network(self, variation: Variation) -> tuple[Network, NetworkInfo]:
        spec = variation.spec
        key = repr((spec.model, spec.tcn, spec.phases, variation.shape))
        if key not in self._planned:
            self._planned[key] = plan_baseline(spec, variation.shape, self._classes)
        return self._planned[key]

    def _add_swaps_and_other_networks(self, base: Variation) -> None:
        spec = base.spec
        baseline, found = self._network(base)
        self._add(BASELINE, base, baseline)
        self._add_swaps(base, BASELINE, baseline, found)
        for name, network in _other_networks(spec, baseline):
            gets_swaps = bool(spec.swap.to) and name in spec.model.others
            network, found = plan_network(
                spec, network, base.shape, self._classes, with_sites=gets_swaps
            )
            added = self._add(short_name(name).removesuffix(".json"), base, network)
            if added and gets_swaps:
                self._add_swaps(base, added, network, found)

    def _add_swaps(self, base: Variation, parent: str, stock: Network, found: NetworkInfo) -> None:
        swap, is_first = base.spec.swap, parent == BASELINE
        for activation in swap.to:
            for selector in _selectors(base.spec):
                name = f"{parent}+" * (not is_first) + f"{label_of(activation)}@{selector}"
                try:
                    selected = select(found.with_gates, selector, swap.define)
                except BadInput:
                    if is_first:
                        raise
                    selected = []  # The glob is for the first network's names.
                swaps = applied(stock.swaps, selected, activation, found)
                sites = [x.name for x in selected if swaps.get(x.name) != stock.swaps.get(x.name)]
                if sites:
                    self._add(name, base, stock.model_copy(update={"swaps": swaps}), sites=sites)
                elif selected:
                    self._twins[name] = parent
                    self.left_out.append(f"{name}: its sites have that activation already")
                else:
                    self.left_out.append(f"{name}: {short_name(stock.model)} has no site there")

    def _add_variation(self, variation: Variation) -> None:
        if variation.name in self.variants and variation.name in variation.spec.variants:
            raise BadInput(f"variants: another variant is called '{variation.name}'; rename it")
        try:
            network, found = self._network(variation)
        except BadInput as error:
            raise BadInput(f"variant {variation.name}: {error}") from None
        baseline = self.variants[BASELINE].network
        before = baseline.swaps if baseline.model == network.model else {}
        sites = [
            x.name for x in found.with_gates if network.swaps.get(x.name) != before.get(x.name)
        ]
        self._add(variation.name, variation, network, sites=sites)

    def _add(self, name: str, variation: Variation, network: Network, **fields: Any) -> str | None:
        """Returns the name that the variant got, or None if it is left out."""
        spec = variation.spec
        filled = partial(with_defaults, temporal=bool(network.features))
        variant = variant_of(filled(spec), name, network, **fields)
        variant.settings = {key: settings()[key].value_in(spec) for key in self._input_keys}
        if keys := tuned_keys(spec, variation.changes):
            points = (filled(with_changes(spec, each)) for each in grid(spec, keys))
            recipes = list(dict.fromkeys(variant_of(x, name, network).train for x in points))
            variant.tuning, variant.train = Tuning(keys=keys, recipes=recipes), recipes[0]

        # A genome is the same network under any name.
        unnamed = {"network": {"model"}} if network.genome is not None else {}
        idle = {"settings": _idle_inputs(spec, network)}
        setup = variant.model_dump_json(exclude={"name": True, "sites": True, **unnamed, **idle})
        if twin := self._by_setup.get(setup):
            self._twins[name] = twin
            what = "same as" if variation.changes else "same network as"
            self.left_out.append(f"{name}: it is the {what} {twin}")
            return None
        number = 1
        while variant.name in self.variants:
            number += 1
            variant.name = f"{name}-{number}"
        self._by_setup[setup] = variant.name
        self.variants[variant.name], self.variation_of[variant.name] = variant, variation
        return variant.name


def _idle_inputs(spec: Spec, network: Network) -> set[str]:
    """The settings of the input that tell this network from no other, beyond its own fields."""
    if not network.features:
        return set()
    idle = {"phases.head", "phases.clip_length", "phases.clip_stride"}
    idle |= {"model.weights"} if network.tcn and spec.model.weights in WEIGHTS else set()
    return idle if network.backbone else idle | {"data.size", "data.fit"}


def _selectors(spec: Spec) -> list[str]:
    bands = [f"/{band}" for band in spec.swap.bands] or [""]
    return spec.swap.cells or [group + band for group in spec.swap.groups for band in bands]


def _other_networks(spec: Spec, baseline: Network) -> Iterator[tuple[str, Network]]:
    for name in spec.model.others:
        yield name, network_named(spec, name)
    if spec.model.add:
        from engine.genomes.additions import with_additions
        from engine.genomes.genome import parse_genome

        if baseline.genome is None or baseline.swaps:
            raise BadInput("model.add: blocks can only be added to a genome, without activations")
        genome = parse_genome(baseline.genome)
        for name, grown in with_additions(
            genome, spec.model.add, pairs=spec.model.add_pairs
        ).items():
            yield name, baseline.model_copy(update={"genome": grown.as_json()})
