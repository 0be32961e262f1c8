"""A network written as a list of blocks, and its JSON form."""

import json
from collections.abc import Iterable
from functools import lru_cache, reduce
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationError,
    model_validator,
)

from engine.base import limits
from engine.base.errors import BadInput, suggest
from engine.genomes.blocks import BLOCKS, block_name
from engine.genomes.blocks.base import Block
from engine.genomes.blocks.classic import FC
from engine.genomes.blocks.layers import Cost, LayerPlan, Shape, ShapeMismatch

DEFAULT_OUTPUT = FC(activation="softmax", pooling="average")


def _first_problem(error: ValidationError, model: type[BaseModel]) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        way_out = suggest(name, model.model_fields) if model.model_fields else "it takes none"
        return f"unknown gene '{name}'; {way_out}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name and name != "blocks" else message


def _parse_block(number: int, entry: object) -> Block:
    if isinstance(entry, Block):
        return entry
    if not isinstance(entry, dict) or "type" not in entry:
        raise ValueError(f'block {number} has no type; write it like {{"type": "Conv"}}')
    genes = dict(entry)
    try:
        kind = BLOCKS[block_name(str(genes.pop("type")))]
        return kind.model_validate(genes)
    except ValidationError as error:
        problem = _first_problem(error, kind)
        raise ValueError(f"block {number} ({kind.__name__}): {problem}") from None
    except ValueError as error:
        raise ValueError(f"block {number}: {error}") from None


def _parse_blocks(entries: object) -> tuple[Block, ...]:
    if not isinstance(entries, list | tuple) or not entries:
        raise ValueError('it holds no blocks; write a list like [{"type": "Conv"}]')
    if len(entries) > limits.GENOME_BLOCKS:
        raise ValueError(f"it has {len(entries)} blocks; the most is {limits.GENOME_BLOCKS}")
    blocks = tuple(_parse_block(number, entry) for number, entry in enumerate(entries, 1))
    for number, block in enumerate(blocks[:-1], 1):
        if isinstance(block, FC) and block.activation == "softmax":
            raise ValueError(f"block {number} (FC): softmax marks the output; move it to the end")
    return blocks


class Genome(BaseModel):
    """Blocks, and the training genes that replace a spec's defaults where they are set."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    blocks: Annotated[tuple[SerializeAsAny[Block], ...], BeforeValidator(_parse_blocks)]
    learning_rate: Annotated[float, Field(gt=0, le=100)] | None = None
    batch_size: Annotated[int, Field(ge=2, le=65_536)] | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The dropout rate at the input of the output layer."""

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_list(cls, value: object) -> object:
        return value if isinstance(value, dict | Genome) else {"blocks": value}

    @property
    def output(self) -> FC:
        """The output layer: the last block if it gives class scores, or else a default one."""
        last = self.blocks[-1]
        is_output = isinstance(last, FC) and last.activation in ("softmax", "none")
        return last if isinstance(last, FC) and is_output else DEFAULT_OUTPUT

    @property
    def body(self) -> tuple[Block, ...]:
        return self.blocks[:-1] if self.blocks[-1] is self.output else self.blocks

    def with_body(self, body: tuple[Block, ...]) -> Self:
        return self.model_copy(update={"blocks": (*body, self.output)})

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def label(self) -> str:
        return " ".join(block.label() for block in self.body) or "FC"


def parse_genome(value: object, source: str = "genome") -> Genome:
    try:
        return Genome.model_validate(value)
    except ValidationError as error:
        raise BadInput(f"{source}: {_first_problem(error, Genome)}") from None


def read_genome(path: Path) -> Genome:
    try:
        with path.open("rb") as file:
            content = file.read(limits.GENOME_BYTES + 1)
        if len(content) > limits.GENOME_BYTES:
            raise BadInput(f"{path} is over {limits.GENOME_BYTES:,} bytes; is it really a genome?")
        value = json.loads(content)
    except OSError as error:
        raise BadInput(f"cannot read the genome {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON ({error}); a genome is a list of blocks") from None
    return parse_genome(value, str(path))


@lru_cache(maxsize=20_000)
def plan_block(block: Block, shape: Shape) -> LayerPlan:
    return block.plan(shape)


def plan_genome(genome: Genome, shape: tuple[int, int, int], classes: int) -> list[LayerPlan]:
    """Plan one layer for each block of the body, then the output layer."""
    current = Shape(*shape)
    layers = []
    for number, block in enumerate(genome.body, 1):
        try:
            layers.append(plan_block(block, current))
        except ShapeMismatch as error:
            raise BadInput(
                f"genome block {number} ({block.type}) gets a {current.height} x {current.width} "
                f'map, and {error}; use "padding": "same" or larger images'
            ) from None
        current = layers[-1].output
    return [*layers, genome.output.plan_output(current, classes, genome.dropout or 0.0)]


def total_cost(layers: Iterable[LayerPlan]) -> Cost:
    return reduce(Cost.plus, (layer.cost for layer in layers))
