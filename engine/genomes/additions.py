"""The networks of a block study: a plain one with blocks added, alone and in pairs."""

from collections.abc import Sequence
from itertools import combinations

from engine.genomes.blocks import BLOCKS
from engine.genomes.genome import Genome


def with_additions(plain: Genome, names: Sequence[str], *, pairs: bool) -> dict[str, Genome]:
    """Insert default blocks halfway along, and name each genome like `+SEBlock+CBAM`."""
    groups = [*combinations(names, 1), *(combinations(names, 2) if pairs else ())]
    middle = (len(plain.body) + 1) // 2
    before, after = plain.body[:middle], plain.body[middle:]
    return {
        "+" + "+".join(group): plain.with_body((*before, *(BLOCKS[x]() for x in group), *after))
        for group in groups
    }
