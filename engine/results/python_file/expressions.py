"""Python expressions, laid out as a formatter would. All outside text goes through `literal`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

WIDTH = 100
INDENT = "    "


@dataclass(frozen=True)
class Bracketed:
    """A call or a list. It takes one line if it fits, and else a line for each item."""

    opening: str
    items: tuple["Expression", ...]
    closing: str = ")"
    fills: bool = False
    """Whether several items share a line, as suits a long list of names."""

    def __str__(self) -> str:
        return self.opening + ", ".join(map(str, self.items)) + self.closing


Expression = str | Bracketed


def literal(value: object) -> str:
    if isinstance(value, str) and '"' not in value:
        return f'"{repr(value)[1:-1]}"'
    return repr(value)


def list_of(values: Iterable[object]) -> Bracketed:
    return Bracketed("[", tuple(map(literal, values)), "]", fills=True)


def call(
    function: str, positional: Sequence[Expression], named: Mapping[str, Expression] | None = None
) -> Bracketed:
    keywords = [between(f"{name}=", value) for name, value in (named or {}).items()]
    return Bracketed(f"{function}(", (*positional, *keywords))


def literals(values: Mapping[str, object]) -> dict[str, Expression]:
    return {name: literal(value) for name, value in values.items()}


def between(before: str, inner: Expression, after: str = "") -> Expression:
    if isinstance(inner, str):
        return before + inner + after
    return Bracketed(before + inner.opening, inner.items, inner.closing + after, inner.fills)


def lines_of(expression: Expression, depth: int = 0) -> list[str]:
    margin = INDENT * depth
    if isinstance(expression, str) or len(f"{margin}{expression}") <= WIDTH:
        return [f"{margin}{expression}"]
    inner: list[str] = []
    for item in expression.items:
        if expression.fills and inner and len(f"{inner[-1]} {item},") <= WIDTH:
            inner[-1] += f" {item},"
        else:
            inner += lines_of(between("", item, ","), depth + 1)
    return [margin + expression.opening, *inner, margin + expression.closing]
