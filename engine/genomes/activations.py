"""The activations that hsx knows, their arguments, and their spellings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from engine.base.errors import suggest
from engine.base.text import listed
from engine.genomes.arguments import CHANNELS, Arguments, read_arguments, split_reference

_LARGEST_FLOAT32 = 3.4e38


@dataclass(frozen=True)
class Option:
    """An argument of a built-in activation, with the name and the default that torch gives it."""

    name: str
    default: Any
    choices: tuple[Any, ...] = ()
    """Without choices, it takes any number."""
    advice: str = ""

    def check(self, value: Any) -> None:
        if not self.choices:
            if type(value) not in (int, float) or abs(value) > _LARGEST_FLOAT32:
                raise ValueError(f"{self.name} should be a number, not {value!r}")
        elif repr(value) not in (choices := [repr(choice) for choice in self.choices]):
            raise ValueError(
                f"{self.name} should be {' or '.join(choices)}, not {value!r}{self.advice}"
            )


@dataclass(frozen=True)
class Activation:
    title: str
    module: str
    """The class in `torch.nn`."""
    function: str | None
    """The function in `torch.nn.functional`, if a call of it counts as a site."""
    options: tuple[Option, ...] = ()
    learns: bool = False
    """Whether it has a parameter: one, or one for each channel."""


_SLOPES = Option("num_parameters", 1, (1, CHANNELS), "; the first slope is set by init=0.1")

# The sigmoids and tanh, written as functions, are gates or parts of some other formula.
ACTIVATIONS = {
    "relu": Activation("ReLU", "ReLU", "relu"),
    "relu6": Activation("ReLU6", "ReLU6", "relu6"),
    "sigmoid": Activation("Sigmoid", "Sigmoid", None),
    "hardsigmoid": Activation("Hard-Sigmoid", "Hardsigmoid", None),
    "swish": Activation("Swish", "SiLU", "silu"),
    "hardswish": Activation("Hard-Swish", "Hardswish", "hardswish"),
    "gelu": Activation("GELU", "GELU", "gelu", (Option("approximate", "none", ("none", "tanh")),)),
    "mish": Activation("Mish", "Mish", "mish"),
    "leakyrelu": Activation(
        "LeakyReLU", "LeakyReLU", "leaky_relu", (Option("negative_slope", 0.01),)
    ),
    "elu": Activation("ELU", "ELU", "elu", (Option("alpha", 1.0),)),
    "prelu": Activation("PReLU", "PReLU", None, (_SLOPES, Option("init", 0.25)), learns=True),
    "tanh": Activation("Tanh", "Tanh", None),
}

GATES = ("sigmoid", "hardsigmoid")
"""The activations that are gates where their result only scales a map. Torch's functions have the
same names."""

_OTHER_SPELLINGS = {
    "silu": "swish",
    "hswish": "hardswish",
    "hsigmoid": "hardsigmoid",
    "hardsilu": "hardswish",
    "lrelu": "leakyrelu",
}


def is_custom(name: str) -> bool:
    """Return whether `name` points at the user's own code, as `acts.py:MyAct` does."""
    return ".py:" in name


def recognise(spelling: str) -> str | None:
    """Return the key in `ACTIVATIONS` that a spelling without arguments stands for, if any."""
    plain = re.sub(r"[\s_-]", "", spelling.lower())
    plain = _OTHER_SPELLINGS.get(plain, plain)
    return plain if plain in ACTIVATIONS else None


def canonical(spelling: str) -> str:
    """Return the name that records use. Raises ValueError, to serve as a field validator."""
    kind, arguments = parse_activation(spelling)
    return f"{kind}{arguments}" if is_custom(kind) else spell(kind, arguments.named)


def parse_activation(spelling: str) -> tuple[str, Arguments]:
    """Return the key in `ACTIVATIONS` or the user's `acts.py:MyAct`, and the arguments.

    Those of a built-in activation are checked, and all come by name. Raises ValueError.
    """
    head, brackets = _split(spelling)
    kind = head if is_custom(head) else recognise(head)
    if kind is None and head.endswith(".py"):
        raise ValueError(f"name the activation's class, as in {head}:MyAct")
    if kind is None:
        raise ValueError(f"unknown activation '{head}'; {suggest(head, ACTIVATIONS)}")
    try:
        arguments = read_arguments(brackets)
        return kind, arguments if is_custom(kind) else _checked(kind, arguments)
    except ValueError as error:
        raise ValueError(f"{label_of(spelling)[:80]}: {error}") from None


def spell(kind: str, values: Mapping[str, Any]) -> str:
    """Name a built-in activation: without its defaults, and with its first option by position."""
    options = ACTIVATIONS[kind].options
    named = {
        option.name: int(value) if isinstance(value, float) and value.is_integer() else value
        for option in options
        if (value := values.get(option.name, option.default)) != option.default
    }
    first = tuple(named.pop(option.name) for option in options[:1] if option.name in named)
    return f"{kind}{Arguments(first, named)}"


def label_of(name: str) -> str:
    """The name without its file, as variants show it: `Mine(beta=2)` or `leakyrelu(0.2)`."""
    head, brackets = _split(name)
    return head.rpartition(":")[2] + brackets


def may_learn(name: str) -> bool:
    """Whether the activation may have parameters, so that no two sites can share one module."""
    return is_custom(name) or ACTIVATIONS[parse_activation(name)[0]].learns


@lru_cache(maxsize=1_000)  # A search plans many thousands of layers.
def parameter_count(name: str, channels: int) -> int:
    """The number of parameters that a built-in activation has at a site."""
    kind, arguments = parse_activation(name)
    return channels if arguments.need_channels else int(ACTIVATIONS[kind].learns)


def _split(spelling: str) -> tuple[str, str]:
    if is_custom(spelling):
        return split_reference(spelling)
    head, bracket, rest = spelling.partition("(")
    return head, bracket + rest


def _checked(kind: str, given: Arguments) -> Arguments:
    options = {option.name: option for option in ACTIVATIONS[kind].options}
    values = dict(zip(options, given.positional, strict=False))
    if len(given.positional) > len(options) or given.named.keys() - options.keys():
        takes = f"only {listed(list(options))}" if options else "no arguments"
        raise ValueError(f"{kind} takes {takes}")
    if twice := values.keys() & given.named.keys():
        raise ValueError(f"{min(twice)} is given twice")
    values |= given.named
    for name, value in values.items():
        options[name].check(value)
    return Arguments(named=values)
