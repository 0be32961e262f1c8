"""Which character separates a table's cells, when notes and names may hold the others."""

import csv
import re
from collections.abc import Callable
from itertools import takewhile

from engine.data.labels.columns import is_header

HeaderTest = Callable[[list[str]], bool]

SEPARATORS = ("\t", ";", ",", "|")
_NUMERIC = re.compile(r"\d[\d:]*([.,]\d+)*([eE][-+]?\d+)?|\d{1,3}([\s'’]\d{3})+([.,]\d+)?")


def find_separator(lines: list[str], title_rows: int, heads_names: HeaderTest | None) -> str:
    """Return the separator that splits a header, or else the one that yields most numbers.

    A table of names has its own test for a header, and numbers say nothing about its cells.
    """
    for line in lines[:title_rows]:
        for separator in SEPARATORS:
            if separator in line and (heads_names or is_header)(_cells(line, separator)):
                return separator
    common = [
        separator
        for separator in SEPARATORS
        if 2 * sum(separator in line for line in lines) >= max(len(lines), 1)
    ]
    if heads_names:
        return next(iter(common), " ")
    return max([*common, " "], key=lambda separator: _opening_numbers(lines, separator))


def _opening_numbers(lines: list[str], separator: str) -> int:
    """Count the numbers that open the lines, in the first two cells of each."""
    rows = (_cells(line, separator)[:2] for line in lines)
    return sum(len(list(takewhile(_NUMERIC.fullmatch, cells))) for cells in rows)


def _cells(line: str, separator: str) -> list[str]:
    try:
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
