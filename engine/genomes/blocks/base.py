"""The base class of blocks, and the genes that several of them share."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_serializer

from engine.base.errors import suggest
from engine.genomes.activations import ACTIVATIONS, canonical, is_custom, recognise
from engine.genomes.blocks.layers import LayerPlan, Shape


class Range:
    """Marks a field as a gene, with the values that a search tries. Files may hold others."""

    def __init__(self, *values: object, is_width: bool = False) -> None:
        self.values = values
        self.is_width = is_width


class Block(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)
    odds: ClassVar[float] = 1
    """How often a search draws this block, relative to the others."""
    suits_stem: ClassVar[bool] = True
    """A depthwise convolution does not: on the pixels, it has a few filters, each of one colour."""

    def plan(self, shape: Shape) -> LayerPlan:
        """Lay out the block's layers for an input of `shape`."""
        raise NotImplementedError

    @property
    def type(self) -> str:
        return self.__class__.__name__

    @classmethod
    @cache
    def genes(cls) -> dict[str, Range]:
        return {
            name: marker
            for name, field in cls.model_fields.items()
            for marker in field.metadata
            if isinstance(marker, Range)
        }

    def changed(self, **genes: object) -> Self:
        return self.model_copy(update=genes)

    def widened(self, factor: float) -> Self:
        widths = (name for name, gene in self.genes().items() if gene.is_width)
        return self.changed(**{name: round(getattr(self, name) * factor) for name in widths})

    def label(self) -> str:
        """Write the type and the genes that a search varies, as in `Conv(32,3,1,relu)`."""
        varied = (name for name, gene in self.genes().items() if len(gene.values) > 1)
        genes = ",".join(str(getattr(self, name)) for name in varied)
        return f"{self.type}({genes})" if genes else self.type

    @model_serializer
    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, **self.__dict__}


def one_of(*names: str, **spellings: str) -> BeforeValidator:
    """Accept `names` in any case, and other `spellings` of them."""
    known = {name.lower(): name for name in names} | spellings

    def check(value: object) -> str:
        text = str(value)
        if text.lower() not in known:
            raise ValueError(f"'{text}' is unknown; {suggest(text, names)}")
        return known[text.lower()]

    return BeforeValidator(check)


def activation_or(*others: str) -> BeforeValidator:
    """Accept a built-in activation with its arguments, `none`, and the `others`."""
    check_word: Callable[..., str] = one_of(*ACTIVATIONS, "none", *others, linear="none").func

    def check(value: object) -> str:
        text = str(value)
        if "(" in text and not is_custom(text):
            return canonical(text)
        return recognise(text) or check_word(value)

    return BeforeValidator(check)


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError(f"a kernel must be odd to keep the map's size; use {size + 1}")
    return size


SEARCHED_ACTIVATIONS = Range("relu", "gelu", "swish", "hardswish")

Width = Annotated[int, Field(ge=1, le=16_384)]
Small = Annotated[int, Field(ge=1, le=64)]
OddSize = Annotated[int, Field(ge=1, le=31), AfterValidator(_odd)]

Filters = Annotated[Width, Range(8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, is_width=True)]
Kernel = Annotated[OddSize, Range(3, 5)]
Stride = Annotated[Small, Range(1, 2)]
Reduction = Annotated[Width, Range(4, 8, 16)]
ActivationName = Annotated[str, activation_or(), SEARCHED_ACTIVATIONS]
# Off unless a file asks, as in the paper. Searches turn it on: deep stacks diverge without it.
Normalised = Annotated[bool, Range(True)]
