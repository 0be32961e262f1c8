"""The activations that hsx knows, and their spellings."""

import re
from dataclasses import dataclass

from engine.base.errors import suggest


@dataclass(frozen=True)
class Activation:
    title: str
    module: str
    """The class in `torch.nn`."""
    function: str
    """The function in `torch.nn.functional`."""


ACTIVATIONS = {
    "relu": Activation("ReLU", "ReLU", "relu"),
    "relu6": Activation("ReLU6", "ReLU6", "relu6"),
    "sigmoid": Activation("Sigmoid", "Sigmoid", "sigmoid"),
    "swish": Activation("Swish", "SiLU", "silu"),
    "hardswish": Activation("Hard-Swish", "Hardswish", "hardswish"),
    "gelu": Activation("GELU", "GELU", "gelu"),
    "mish": Activation("Mish", "Mish", "mish"),
    "leakyrelu": Activation("LeakyReLU", "LeakyReLU", "leaky_relu"),
    "elu": Activation("ELU", "ELU", "elu"),
}

_OTHER_SPELLINGS = {
    "silu": "swish",
    "hswish": "hardswish",
    "hardsilu": "hardswish",
    "lrelu": "leakyrelu",
}


def is_custom(name: str) -> bool:
    """Return whether `name` points at the user's own code, as `acts.py:MyAct` does."""
    return ".py:" in name


def recognise(spelling: str) -> str | None:
    """Return the key in `ACTIVATIONS` that `spelling` stands for, if any."""
    plain = re.sub(r"[\s_-]", "", spelling.lower())
    plain = _OTHER_SPELLINGS.get(plain, plain)
    return plain if plain in ACTIVATIONS else None


def canonical(spelling: str) -> str:
    """Return the name that records use. Raises ValueError, to serve as a field validator."""
    name = spelling if is_custom(spelling) else recognise(spelling)
    if name is None:
        raise ValueError(f"unknown activation '{spelling}'; {suggest(spelling, ACTIVATIONS)}")
    return name
