"""Reading a table of scores by variant and seed, which any training code may have written."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.labels.table import TextTable, read_text
from engine.results.table_exports.score_columns import ROLES, SPREADS, bare_number, find_columns

MOST_VARIANTS = 1_000

_SUMMARIES = {"mean", "avg", "average", "median", "total", "all", "best", "min", "max", *SPREADS}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class ScoreFile:
    scores: dict[str, dict[int | str, float]]
    """By variant and then by seed. A seed that diverged has a score that is not finite."""
    headings: dict[str, str]
    """The headings of the columns that were read as variant, seed and score."""


def read_scores(path: Path, named: Mapping[str, str]) -> ScoreFile:
    """`named` has the heading for each role whose column the user has named."""
    table = TextTable(path, read_text(path))
    if table.text.count("\n") > limits.SCORE_CELLS:
        raise BadInput(f"{path}: more than {limits.SCORE_CELLS:,} lines; is it the right file?")
    index, columns = find_columns(table, named)
    header = table.rows[index][1]
    rows = {line: [cells[x] for x in columns] for line, cells in table.below(index, len(header))}
    if not rows:
        raise table.error(table.rows[index][0], "there are no scores below this header")
    for line, cells in rows.items():
        for role, cell in zip(ROLES, cells, strict=True):
            if not cell:
                way = "write NaN if the seed diverged, or" if role == "score" else "fill it in, or"
                raise table.error(line, f"the {role} is empty; {way} remove the row")

    seeds = _seeds(table, {line: cells[1] for line, cells in rows.items()})
    values = _values(table, {line: cells[2] for line, cells in rows.items()})
    scores: dict[str, dict[int | str, float]] = {}
    spellings: dict[str, str] = {}
    first_lines: dict[tuple[str, int | str], int] = {}
    for line, (typed, _, _) in rows.items():
        name = unicodedata.normalize("NFC", typed)
        if (known := spellings.setdefault(_loosely(name), name)) != name:
            raise table.error(line, f"'{name}' is spelled '{known}' above; use one spelling")
        if (first := first_lines.setdefault((name, seeds[line]), line)) != line:
            raise table.error(
                line,
                f"{name} with seed {seeds[line]} is on line {first} too; keep one score for each "
                "variant and seed",
            )
        scores.setdefault(name, {})[seeds[line]] = values[line]
        if len(scores) > MOST_VARIANTS:
            raise table.error(line, f"more than {MOST_VARIANTS:,} variants; is it the right file?")
    return ScoreFile(scores, {role: header[x] for role, x in zip(ROLES, columns, strict=True)})


def _loosely(name: str) -> str:
    """Names that are equal in this form are surely one variant, typed in two ways."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())


def _seeds(table: TextTable, cells: dict[int, str]) -> dict[int, int | str]:
    """Seeds are all whole numbers or all names, so that a row of means cannot pass for one."""
    seeds: dict[int, int | str] = {}
    for line, cell in cells.items():
        whole = re.fullmatch(r"(-?\d{1,40})([.,]00?)?", cell)
        seeds[line] = int(whole[1]) if whole else cell.lower()
    are_numbers = any(isinstance(seed, int) for seed in seeds.values())
    for line, seed in seeds.items():
        if isinstance(seed, str) and (are_numbers or seed in _SUMMARIES):
            raise table.error(
                line, f"'{cells[line][:40]}' is not a seed; write a whole number, or remove the row"
            )
    return seeds


def _values(table: TextTable, cells: dict[int, str]) -> dict[int, float]:
    bare = {line: bare_number(x) for line, x in cells.items()}
    has_percent = any(cell.endswith("%") for cell in cells.values())
    marks = {mark for mark in ".," if any(mark in cell for cell in bare.values())}
    values = {}
    for line, cell in bare.items():
        value = float(cell) if _NOT_FINITE.fullmatch(cell) else table.number(cell)
        if value is None or ":" in cell:
            raise table.error(
                line,
                f"'{cells[line][:40]}' is not a score; write a number, or NaN if the seed diverged",
            )
        grouped = _MAYBE_THOUSANDS.fullmatch(cell)
        if grouped and (len(marks) > 1 or grouped[1] == table.separator):
            raise table.error(
                line,
                f"'{cell}' may have decimals or thousands; write every score with a decimal point "
                "and no other mark",
            )
        if has_percent and not cells[line].endswith("%") and 0 < value <= 1:
            raise table.error(
                line, f"'{cell}' may be a fraction, but other scores have a %; write all one way"
            )
        values[line] = value
    return values
