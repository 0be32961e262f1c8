"""The arguments in brackets after an activation's name. They are read, and never run as code."""

import ast
import json
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

# The first `.py:Name(` ends the reference, since a folder's name may hold brackets too.
_CODE_WITH_ARGUMENTS = re.compile(r"(.*?\.py:\w+)\s*(\(.*)", re.DOTALL)


class _Word(Enum):
    CHANNELS = "channels"

    def __repr__(self) -> str:
        return self.value


CHANNELS = _Word.CHANNELS
"""The bare word `channels`, which stands for the number of channels at each site."""


@dataclass(frozen=True)
class Arguments:
    positional: tuple[Any, ...] = ()
    named: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        """The one spelling of these arguments, with their brackets. It is empty if none."""
        named = [f"{name}={self.named[name]!r}" for name in sorted(self.named)]
        words = [*map(repr, self.positional), *named]
        return f"({','.join(words)})" if words else ""

    @property
    def need_channels(self) -> bool:
        return CHANNELS in (*self.positional, *self.named.values())

    def with_channels(self, count: int) -> Self:
        return type(self)(
            tuple(count if value is CHANNELS else value for value in self.positional),
            {name: count if value is CHANNELS else value for name, value in self.named.items()},
        )


def split_reference(value: str) -> tuple[str, str]:
    """Split `acts.py:Mine(beta=2)` before its bracket. Any other text has no second part."""
    found = _CODE_WITH_ARGUMENTS.fullmatch(value)
    return (found[1], found[2]) if found else (value, "")


def read_arguments(brackets: str) -> Arguments:
    """Read text such as `(0.2, mode='fast')`. Raises ValueError."""
    try:
        call = ast.parse(f"f{brackets.strip() or '()'}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        call = None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError("its arguments cannot be read; write them like (0.2) or (a=1, b='text')")
    named = {each.arg: _value(each.value) for each in call.keywords if each.arg}
    if len(named) < len(call.keywords):
        raise ValueError("give each argument once, by its position or by its name")
    return Arguments(tuple(map(_value, call.args)), named)


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id == CHANNELS.value:
        return CHANNELS
    try:
        value = ast.literal_eval(node)
        json.dumps(value, allow_nan=False)  # Sets and infinities have no spelling that reads back.
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise ValueError(
            "an argument must be a finite number, 'text' in quotes, True, False, None, a list or "
            "dict of these, or the word channels"
        ) from None
    return value
