"""Reading a table of scores by variant and seed, which any training code may have written."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from engine.base import limits
from engine.base.errors import BadInput
from engine.base.text import listed
from engine.data.labels.columns import words
from engine.data.labels.table import TITLE_ROWS, TextTable, read_text

MOST_VARIANTS = 1_000

_LOWER_IS_BETTER = {"loss", "error", "err", "mse", "rmse", "mae", "perplexity", "wer", "fid"}
_SYNONYMS = {
    "variant": {
        *("variant", "model", "method", "config", "configuration", "experiment", "condition"),
        *("architecture", "arch", "network", "activation", "algorithm", "name"),
    },
    "seed": {"seed", "run", "trial", "repeat", "repetition", "replicate"},
    "score": {
        *("score", "accuracy", "acc", "top1", "f1", "auc", "auroc", "map", "iou", "miou", "dice"),
        *("psnr", "ssim", "result", "value", *_LOWER_IS_BETTER),
    },
}
_BESIDE_NAMES = {"name", "id", "number", "no", "index", "random", "rng"}
_SPREADS = {"sd", "std", "stdev", "sem", "ci"}
_SUMMARIES = {"mean", "avg", "average", "median", "total", "all", "best", "min", "max", *_SPREADS}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class ScoreFile:
    scores: dict[str, dict[int | str, float]]
    """By variant and then by seed. A seed that diverged has a score that is not finite."""
    heading: str
    """The heading of the column of scores."""

    @property
    def names_a_loss(self) -> bool:
        return bool(_LOWER_IS_BETTER & {*words(self.heading)})


def read_scores(path: Path) -> ScoreFile:
    table = TextTable(path, read_text(path))
    if table.text.count("\n") > limits.SCORE_CELLS:
        raise BadInput(f"{path}: more than {limits.SCORE_CELLS:,} lines; is it the right file?")
    index, columns = _find_header(table)
    header = table.rows[index][1]
    rows = {line: [cells[x] for x in columns] for line, cells in table.below(index, len(header))}
    if not rows:
        raise table.error(table.rows[index][0], "there are no scores below this header")
    for line, cells in rows.items():
        for role, cell in zip(_SYNONYMS, cells, strict=True):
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
    return ScoreFile(scores, header[columns[2]])


def _loosely(name: str) -> str:
    """Names that are equal in this form are surely one variant, typed in two ways."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())


def _find_header(table: TextTable) -> tuple[int, list[int]]:
    """The index of the header's row, and its columns of variants, seeds and scores."""
    found = [
        {role: _columns(cells, role) for role in _SYNONYMS} for _, cells in table.rows[:TITLE_ROWS]
    ]
    needed = "it needs the columns variant, seed and score, with a row for each training"
    if not found:
        raise BadInput(f"{table.path} is empty; {needed}")
    # A title may hold a heading's word too, but in one cell.
    index = max(range(len(found)), key=lambda row: len({x[0] for x in found[row].values() if x}))
    line, header = table.rows[index]
    for role, columns in found[index].items():
        if not columns:
            raise table.error(line, f"no column is headed {role}; {needed}")
        if len(columns) > 1:
            names = listed([f"'{header[column]}'" for column in columns])
            raise table.error(line, f"{names} could each be the {role}; head just one '{role}'")
    return index, [columns[0] for columns in found[index].values()]


def _columns(header: list[str], role: str) -> list[int]:
    """The columns headed by the role itself, or failing that by another word for it."""
    headings = [set(words(cell)) for cell in header]
    if exact := [x for x, said in enumerate(headings) if said - _BESIDE_NAMES == {role}]:
        return exact
    synonyms = _SYNONYMS[role]
    if role == "score":
        return [x for x, said in enumerate(headings) if said & synonyms and not said & _SPREADS]
    # A `run name` is no variant, and is no seed either.
    return [
        x
        for x, said in enumerate(headings)
        if said & synonyms and said <= synonyms | (_BESIDE_NAMES - {"name"})
    ]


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
    bare = {line: x.removesuffix("%").strip().replace("−", "-") for line, x in cells.items()}
    has_percent = any(cell.endswith("%") for cell in cells.values())
    marks = {mark for mark in ".," if any(mark in cell for cell in bare.values())}
    values = {}
    for line, cell in bare.items():
        value = float(cell) if _NOT_FINITE.fullmatch(cell) else table.number(cell.removeprefix("+"))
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
