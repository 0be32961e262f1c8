"""The size of a network's input, and the ways to bring a picture of another shape to it."""

from collections.abc import Sequence
from typing import Any, Literal

from engine.spec.lists import split_list

SMALLEST_SIDE = 4
LARGEST_SIDE = 2048

Size = int | list[int]
"""A size as a spec writes it: `[height, width]`, or one number for a square."""
Fit = Literal["stretch", "pad", "crop"]


def sides_of(size: Size) -> tuple[int, int]:
    """Return the height and the width."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def size_of(sides: Sequence[int]) -> Size:
    """Return the one spelling of a height and a width, so that equal sizes have equal digests."""
    height, width = sides
    return height if height == width else [height, width]


def size_text(size: Size) -> str:
    return "{} × {}".format(*sides_of(size))


def check_size(given: Any) -> Size | None:
    if given is None:
        return None
    items = split_list(given) if isinstance(given, str) else given
    numbers = [*map(_whole, items if isinstance(items, list | tuple) else [items])]
    if len(numbers) not in (1, 2) or any(type(side) is not int for side in numbers):
        raise ValueError(f"should be a whole number or [height, width], not {str(given)[:60]!r}")
    if not all(SMALLEST_SIDE <= side <= LARGEST_SIDE for side in numbers):
        raise ValueError(f"each side should be from {SMALLEST_SIDE} to {LARGEST_SIDE} pixels")
    return size_of((numbers[0], numbers[-1]))


def earlier_fit(*, video: bool) -> Fit:
    """Return the fit of a stored run that names none."""
    return "stretch" if video else "crop"


def _whole(side: Any) -> Any:
    if isinstance(side, str) and side.isdecimal() and len(side) < 10:
        return int(side)
    return int(side) if isinstance(side, float) and side.is_integer() else side
