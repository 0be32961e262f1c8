"""What a search evolves: its space, and the way from a genome to a record and a network."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any, Protocol

from engine.base import limits
from engine.base.errors import BadInput
from engine.evolution.block_space import BlockSpace, deepened, widened
from engine.evolution.breeding import SAMPLING_ATTEMPTS
from engine.evolution.choices import Choices, ChoiceSpace
from engine.evolution.space import SearchSpace
from engine.experiments.networks import network_named, plan_network, with_activations
from engine.genomes.activations import label_of
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.genomes.genome import Genome, parse_genome, plan_genome, read_genome
from engine.models.inspection import NetworkInfo, inspect_network
from engine.models.sites import select
from engine.records.network import Network
from engine.records.search import Candidate, LayerSummary
from engine.spec import Spec, Train
from engine.spec.paths import short_name
from engine.spec.recipe import LEARNING_RATES, optimizer_of, with_optimiser
from engine.spec.search import Search
from engine.spec.sections import BASELINE

MAX_PARAMS = 20_000_000
MAX_FLOPS = 2_000_000_000
RATE_FACTORS = (0.5, 1, 2, 4, 8)
BATCH_SIZES = (32, 64, 128, 256)
DROPOUTS = (0.0, 0.1, 0.2, 0.3)
NO_NETWORK = (
    "found no network within search.max_params, max_flops and min_depth; "
    "raise the caps, or allow fewer or other blocks"
)
OWN = "own"
"""In the activations space, the choice that leaves a place as the model has it."""


class Domain(Protocol):
    @property
    def space(self) -> SearchSpace[Any]: ...

    def starts(self) -> Sequence[Any]:
        """The genomes to try first."""

    def record(self, genome: Any, candidate_id: str, generation: int) -> Candidate: ...

    def genome(self, candidate: Candidate) -> Any: ...

    def network(self, candidate: Candidate, *, scaled: bool = False) -> Network: ...


def open_domain(
    spec: Spec, shape: list[int], classes: int, searched: Network | None, copies: dict[str, Path]
) -> Domain:
    """Open the search's space. `searched` and `copies` are the run's fields of those names."""
    if spec.search.space == "blocks":
        return BlockDomain(spec, shape, classes, copies)
    stock = searched or network_named(spec, spec.model.name)
    found = inspect_network(stock.relocated(copies), shape, classes, fit=False)
    return ActivationDomain(spec, stock, found)


def plan_search(
    spec: Spec, shape: list[int], classes: int
) -> tuple[Network | None, dict[str, Network]]:
    """The stock network whose activations evolve, if any, and the networks that need a proof.

    Raises BadInput if the search could not run.
    """
    search = spec.search
    full = search.full_epochs(spec.train.epochs)
    if search.strategy == "guided" and (search.screening_epochs or 0) > full:
        raise BadInput(f"search.screening_epochs is over the full schedule of {full}; lower it")
    if spec.is_temporal(spec.model.name) and (search.weights.robustness or search.scaling):
        raise BadInput(
            "a temporal network sees no pixels, so it is neither attacked nor scaled; set "
            "search.weights.robustness and search.weights.scalability to 0"
        )
    if search.space == "activations":
        stock = network_named(spec, spec.model.name)
        stock, found = plan_network(spec, stock, shape, classes, with_sites=True)
        return stock, ActivationDomain(spec, stock, found).single_changes()
    domain = BlockDomain(spec, shape, classes, {})
    random = Random(spec.seed)
    samples = (domain.space.sample(random) for _ in range(SAMPLING_ATTEMPTS))
    if not domain.starts() and not any(map(domain.space.describe, samples)):
        raise BadInput(NO_NETWORK)
    return None, {}


def recipe_genes(train: Train) -> dict[str, Sequence[Any]]:
    """The values of each training gene. What the spec fixes is no gene."""
    genes: dict[str, Sequence[Any]] = {"dropout": DROPOUTS}
    if train.lr is None:
        genes["learning_rate"] = [LEARNING_RATES[optimizer_of(train)] * x for x in RATE_FACTORS]
    if train.batch_size is None:
        genes["batch_size"] = BATCH_SIZES
    return genes


def layers_of(genome: Genome, shape: Shape, classes: int) -> list[LayerSummary]:
    labels = [block.label() for block in genome.body]
    labels.append(f"Output({genome.output.pooling})".replace("none", "flatten"))
    return [
        LayerSummary(label=label, shape=list(x.output), params=x.cost.params, flops=x.cost.flops)
        for label, x in zip(labels, plan_genome(genome, shape, classes), strict=True)
    ]


def scaled_genome(genome: Genome, search: Search) -> Genome:
    scale = widened if search.scaling == "wider" else deepened
    return scale(genome, search.scale_factor)


class BlockDomain:
    def __init__(self, spec: Spec, shape: list[int], classes: int, copies: dict[str, Path]) -> None:
        if len(shape) != len(Shape._fields):
            raise BadInput('blocks make image networks; on video, use search.space = "activations"')
        self._spec, self._copies = spec, copies
        search = spec.search
        self.space = BlockSpace(
            shape=Shape(*shape),
            classes=classes,
            kinds=[BLOCKS[name] for name in search.blocks],
            depths=search.depths,
            max_params=min(search.max_params or MAX_PARAMS, limits.GENOME_PARAMETERS),
            max_flops=search.max_flops or MAX_FLOPS,
            training_genes=recipe_genes(spec.train),
            twin=self._twin if search.scaling else None,
        )

    def starts(self) -> list[Genome]:
        named = self._spec.model.genomes
        genomes = []
        for name in self._spec.search.start:
            file = self._copies.get(name, Path(name))
            genome = parse_genome(named[name], name) if name in named else read_genome(file)
            if objection := self.space.objection(genome):
                raise BadInput(f"search.start: {name} does not fit: {objection}, or leave it out")
            genomes.append(self._as_trained(genome))
        return genomes

    def _as_trained(self, genome: Genome) -> Genome:
        """Give the genome a value for each gene that evolves, and none for the fixed ones."""
        recipe = with_optimiser(self._spec.train, video=False, genome=genome.as_json())
        values = {
            "learning_rate": recipe.lr,
            "batch_size": recipe.batch_size,
            "dropout": genome.dropout or 0.0,
        }
        return Genome(blocks=genome.blocks).model_copy(
            update={name: values[name] for name in self.space.training_genes}
        )

    def record(self, genome: Genome, candidate_id: str, generation: int) -> Candidate:
        layers = layers_of(genome, self.space.shape, self.space.classes)
        return Candidate(
            id=candidate_id,
            generation=generation,
            genome=genome.as_json(),
            label=genome.label(),
            layers=layers,
            metrics={
                "params": sum(x.params for x in layers),
                "flops": sum(x.flops for x in layers),
            },
        )

    def genome(self, candidate: Candidate) -> Genome:
        return parse_genome(candidate.genome)

    def network(self, candidate: Candidate, *, scaled: bool = False) -> Network:
        genome = self._twin(self.genome(candidate))[0].as_json() if scaled else candidate.genome
        return Network(model=candidate.id, genome=genome)

    def _twin(self, genome: Genome) -> tuple[Genome, Shape]:
        search, shape = self._spec.search, self.space.shape
        if search.scaling == "resolution":
            return genome, Shape(shape.channels, *map(search.scaled_side, shape[1:]))
        return scaled_genome(genome, search), shape


class ActivationDomain:
    """A place is a stage and a band. A record's genome is a `model.activations` table."""

    def __init__(self, spec: Spec, stock: Network, found: NetworkInfo) -> None:
        search = spec.search
        for name in ("max_params", "max_flops", "start"):
            if getattr(search, name):
                raise BadInput(f"search.{name} is for the blocks space; remove it")
        if search.scaling not in (None, "resolution"):
            raise BadInput('a given model can only be scaled by search.scale = "resolution"')
        self._base = with_activations(spec, stock, found)
        self._tried = search.activations
        self._sites = {}
        self._own = {}
        options = []
        for place in dict.fromkeys(
            f"{f'stage{site.stage}' if site.stage else site.group}/{site.band}"
            for site in found.sites
        ):
            sites = select(found.sites, place)
            own = {self._base.swaps.get(site.name, site.activation) for site in sites}
            others = [name for name in search.activations if {name} != own]
            if others and not any(site.name in found.idle for site in sites):
                self._sites[place] = sites
                self._own[place] = "+".join(sorted(own))
                options.append([OWN, *others])
        if not options:
            raise BadInput(
                f"search.activations would change no site of {spec.model.name}; "
                "`hsx sites MODEL` lists what it has"
            )
        self.space = ChoiceSpace(options)

    def starts(self) -> list[Choices]:
        return [(OWN,) * len(self._sites)]

    def record(self, genome: Choices, candidate_id: str, generation: int) -> Candidate:
        chosen = dict(zip(self._sites, genome, strict=True))
        changed = {place: name for place, name in chosen.items() if name != OWN}
        shown = {place: label_of(changed.get(place, own)) for place, own in self._own.items()}
        return Candidate(
            id=candidate_id,
            generation=generation,
            genome=changed,
            label=" ".join(f"{shown[place]}@{place}" for place in changed) or "unchanged",
            layers=[LayerSummary(label=f"{place}: {name}") for place, name in shown.items()],
        )

    def genome(self, candidate: Candidate) -> Choices:
        return tuple(candidate.genome.get(place, OWN) for place in self._sites)

    def network(self, candidate: Candidate, *, scaled: bool = False) -> Network:
        return self._changed(candidate.genome)

    def single_changes(self) -> dict[str, Network]:
        """The base, each place changed on its own, and each activation at all places."""
        changes = {f"a swap at {place}": {place: "mish"} for place in self._sites}
        changes |= {f"{short_name(x)}@all": dict.fromkeys(self._sites, x) for x in self._tried}
        return {BASELINE: self._base} | {name: self._changed(x) for name, x in changes.items()}

    def _changed(self, activations: dict[str, str]) -> Network:
        swaps = dict(self._base.swaps)
        for place, activation in activations.items():
            for site in self._sites[place]:
                swaps[site.name] = activation
                if activation == site.activation:
                    del swaps[site.name]
        return self._base.model_copy(update={"swaps": swaps})
