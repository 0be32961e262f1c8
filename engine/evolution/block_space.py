"""The space of whole networks: lists of blocks, of any length in a range."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, log2
from random import Random
from typing import Any

from engine.base import limits
from engine.base.errors import BadInput
from engine.evolution.block_alphabet import BlockAlphabet, can_shrink, next_value
from engine.evolution.block_traits import describe_network
from engine.evolution.operators import MUTATIONS, crossover, mutation_sites
from engine.evolution.space import Description
from engine.genomes.blocks.base import Block
from engine.genomes.blocks.classic import FC, BatchNorm, Dropout, Pooling
from engine.genomes.blocks.layers import LayerPlan, Shape, ShapeMismatch
from engine.genomes.genome import Genome, plan_block, plan_genome, total_cost

POOLINGS = FC.genes()["pooling"].values
FIRST_WIDTHS = (8, 96)
SMALLEST_SIDE = 2
LARGEST_WORKING_SIDE = 64
MUTATION_ODDS = (3, 1, 1, 1, 0.5)
"""The relative odds of each of `MUTATIONS`."""


@dataclass(frozen=True)
class BlockSpace:
    shape: Shape
    classes: int
    kinds: Sequence[type[Block]]
    depths: range
    max_params: int
    max_flops: int
    training_genes: Mapping[str, Sequence[Any]]
    """The values of each of a genome's training genes that may evolve."""
    twin: Callable[[Genome], tuple[Genome, Shape]] | None = None
    """Gives a genome's scaled-up twin and its input shape. The caps apply to the twin too."""

    def sample(self, random: Random) -> Genome:
        """Draw a network whose map shrinks in steps as its channels grow, as designed ones do."""
        depth = random.choice(self.depths)
        side = min(self.shape[1:])
        halvings = max(0, int(log2(side / 4)) + random.choice((-1, 0, 0, 1)))
        width = 2 ** random.uniform(*map(log2, FIRST_WIDTHS))
        body: list[Block] = []
        for place in range(depth):
            is_due = place > 0 and random.random() < halvings / (depth - place)
            shrinks = is_due or side > LARGEST_WORKING_SIDE
            if shrinks:
                halvings, side, width = halvings - 1, side // 2, width * 1.7
            kinds = self._kinds_for(place, shrinks)
            body.append(BlockAlphabet(self.kinds, width).new(random, kinds, shrinks))
        genes = {name: random.choice(values) for name, values in self.training_genes.items()}
        return self._assemble(body, random.choice(POOLINGS), genes, random)

    def _kinds_for(self, place: int, shrinks: bool) -> Sequence[type[Block]]:
        if place == 0:
            fitting = [kind for kind in self.kinds if "stride" in kind.genes()]
            fitting = [kind for kind in fitting if kind.suits_stem] or fitting
        elif shrinks:
            fitting = [kind for kind in self.kinds if can_shrink(kind)]
        else:
            fitting = [kind for kind in self.kinds if kind is not Pooling]
        return fitting or self.kinds

    def cross(self, first: Genome, second: Genome, points: int, random: Random) -> Genome:
        body = crossover(first.body, second.body, points, random)[0]
        genes = {
            name: getattr(random.choice((first, second)), name) for name in self.training_genes
        }
        return self._assemble(body, random.choice((first, second)).output.pooling, genes, random)

    def mutate(
        self, genome: Genome, rate: float, must: bool, random: Random
    ) -> tuple[Genome, list[str]]:
        """Mutate the blocks, the output layer and the training genes, each at the same rate."""
        body = list(genome.body)
        genes = {name: getattr(genome, name) for name in self.training_genes}
        genes["pooling"] = genome.output.pooling
        ranges = {**self.training_genes, "pooling": POOLINGS}
        applied = []
        # From the end, so that an insertion or a removal moves no site that is still to come.
        for site in reversed(mutation_sites(len(body) + len(genes), rate, must, random)):
            if site >= len(genome.body):
                name = list(genes)[site - len(genome.body)]
                genes[name] = next_value(genes[name], ranges[name], random)
                applied.append("parameter")
                continue
            mutation = self._choose_mutation(body, site, random)
            self._alphabet_at(body, site).mutate_at(body, site, mutation, random)
            applied.append(mutation)
        return self._assemble(body, genes.pop("pooling"), genes, random), applied

    def _choose_mutation(self, body: Sequence[Block], site: int, random: Random) -> str:
        barred = {
            "parameter": not body[site].genes(),
            "insertion": len(body) >= self.depths[-1],
            "removal": len(body) <= self.depths[0],
            "swap": len(body) < 2,
        }
        odds = zip(MUTATIONS, MUTATION_ODDS, strict=True)
        return random.choices(MUTATIONS, [0 if barred.get(name) else x for name, x in odds])[0]

    def _alphabet_at(self, body: Sequence[Block], site: int) -> BlockAlphabet:
        nearest_first = [*reversed(body[: site + 1]), *body[site + 1 :]]
        widths = filter(None, (getattr(block, "filters", None) for block in nearest_first))
        return BlockAlphabet(self.kinds, next(widths, 32))

    def _assemble(
        self, body: Sequence[Block], pooling: Any, genes: Mapping[str, Any], random: Random
    ) -> Genome:
        output = FC(units=self.classes, activation="softmax", pooling=pooling)
        return Genome.model_construct(blocks=(*self.repair(body, random), output), **genes)

    def repair(self, body: Sequence[Block], random: Random) -> list[Block]:
        """Make every block fit the map that reaches it, and the depth fit its range."""
        blocks = self._fitted(body)
        for _ in range(4 * self.depths[0]):
            if len(blocks) >= self.depths[0]:
                break
            blocks = self._fitted([*blocks, self._alphabet_at(blocks, len(blocks)).draw(random)])
        return blocks[: self.depths[-1]]

    def _fitted(self, body: Sequence[Block]) -> list[Block]:
        """Move FC layers last, drop useless repeats, and keep maps at `SMALLEST_SIDE` or more."""
        shape = self.shape
        blocks: list[Block] = []
        for block in body:
            is_repeat = bool(blocks) and blocks[-1].type == block.type
            if isinstance(block, FC) or (is_repeat and isinstance(block, BatchNorm | Dropout)):
                continue
            for attempt in (block, _with_stride_one(block)):
                if attempt and (output := _output_if_large_enough(attempt, shape)):
                    blocks.append(attempt)
                    shape = output
                    break
        dense = [block for block in body if isinstance(block, FC)]
        return blocks + dense

    def objection(self, genome: Genome) -> str | None:
        """Return why `genome` is outside this space, or None if it is inside."""
        for block in genome.body:
            if type(block) not in self.kinds:
                return f"it uses {block.type}; add that to search.blocks"
        if len(genome.body) not in self.depths:
            return f"it has {len(genome.body)} blocks; widen search.min_depth to search.max_depth"
        return self._excess(genome, self._plan(genome))

    def describe(self, genome: Genome) -> Description | None:
        try:
            layers = self._plan(genome)
            if len(genome.body) not in self.depths or self._excess(genome, layers):
                return None
        except BadInput:
            return None
        return describe_network(genome, layers, self.shape.height)

    def _plan(self, genome: Genome) -> list[LayerPlan]:
        # Training genes are no part of a network's identity, so no network is trained twice.
        return plan_genome(genome.model_copy(update={"dropout": None}), self.shape, self.classes)

    def _excess(self, genome: Genome, layers: list[LayerPlan]) -> str | None:
        plans = {"it": layers}
        if self.twin:
            plans["scaled up, it"] = plan_genome(*self.twin(genome), self.classes)
        for subject, plan in plans.items():
            params, flops, _ = total_cost(plan)
            if params > self.max_params:
                return f"{subject} has {params:,} parameters; raise search.max_params"
            if flops > self.max_flops:
                return f"{subject} takes {flops:,} multiply-adds; raise search.max_flops"
        return None


def widened(genome: Genome, factor: float) -> Genome:
    return genome.with_body(tuple(block.widened(factor) for block in genome.body))


def deepened(genome: Genome, factor: float) -> Genome:
    """Repeat blocks, spread evenly, without shrinking the map any further."""
    copies = {
        place: _with_stride_one(block) or block
        for place, block in enumerate(genome.body)
        if not isinstance(block, Pooling)
    }
    extra = ceil(len(copies) * (factor - 1))
    repeats = Counter(list(copies)[turn * len(copies) // extra] for turn in range(extra))
    body: list[Block] = []
    for place, block in enumerate(genome.body):
        body += [block] + [copies.get(place, block)] * repeats[place]
    return genome.with_body(tuple(body[: limits.GENOME_BLOCKS - 1]))


def _with_stride_one(block: Block) -> Block | None:
    if "stride" not in block.genes():
        return None
    return block.changed(stride=1, **({"padding": "same"} if hasattr(block, "padding") else {}))


def _output_if_large_enough(block: Block, shape: Shape) -> Shape | None:
    try:
        output = plan_block(block, shape).output
    except ShapeMismatch:
        return None
    return output if min(output[1:]) >= SMALLEST_SIDE else None
