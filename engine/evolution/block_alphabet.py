"""Drawing new blocks, and changing one gene of a block."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from random import Random
from typing import Any

from engine.genomes.blocks.base import Block
from engine.genomes.blocks.classic import Pooling


def next_value(current: Any, values: Sequence[Any], random: Random) -> Any:
    """Draw a neighbouring value for a number, or any other value for a name."""
    others = [value for value in values if value != current]
    if isinstance(current, int | float) and not isinstance(current, bool):
        below = [value for value in others if value < current]
        others = below[-1:] + others[len(below) :][:1]
    return random.choice(others or values)


def can_shrink(kind: type[Block]) -> bool:
    return kind is Pooling or "stride" in kind.genes()


@dataclass(frozen=True)
class BlockAlphabet:
    kinds: Sequence[type[Block]]
    width: float
    """The rough number of channels at the place where the block will go."""

    def mutate_at(self, body: list[Block], site: int, mutation: str, random: Random) -> None:
        """Apply one of `MUTATIONS` in place."""
        if mutation == "parameter":
            body[site] = self.alter(body[site], random)
        elif mutation == "replacement":
            body[site] = self.draw(random, body[site])
        elif mutation == "insertion":
            body.insert(site + 1, self.draw(random))
        elif mutation == "removal":
            del body[site]
        else:
            other = random.choice([place for place in range(len(body)) if place != site] or [site])
            body[site], body[other] = body[other], body[site]

    def draw(self, random: Random, replaced: Block | None = None) -> Block:
        """Draw a block to insert, or one that shrinks the map if `replaced` did."""
        shrinks = isinstance(replaced, Pooling) or getattr(replaced, "stride", 1) > 1
        return self.new(random, self.kinds, shrinks)

    def new(self, random: Random, kinds: Sequence[type[Block]], shrinks: bool) -> Block:
        kind = random.choices(kinds, [kind.odds for kind in kinds])[0]
        genes = {name: random.choice(gene.values) for name, gene in kind.genes().items()}
        if "filters" in genes:
            wanted = self.width * 2 ** random.uniform(-0.4, 0.6)
            widths: Any = kind.genes()["filters"].values
            genes["filters"] = min(widths, key=lambda filters: abs(log(filters / wanted)))
        if "stride" in genes:
            genes["stride"] = 2 if shrinks else 1
        return kind.model_validate(genes)

    def alter(self, item: Block, random: Random) -> Block:
        genes = {
            name: gene
            for name, gene in item.genes().items()
            if gene.values != (getattr(item, name),)
        }
        if not genes:
            return item
        # Widths have the longest ranges, so they get the most steps.
        name = random.choices(list(genes), [1 + 2 * gene.is_width for gene in genes.values()])[0]
        return item.changed(**{name: next_value(getattr(item, name), genes[name].values, random)})
