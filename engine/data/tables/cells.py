"""Reading a few columns of a long table, and naming the lines whose cells are wrong."""

import re
import unicodedata
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.faults import Faults
from engine.data.labels.columns import words
from engine.data.labels.separator import HeaderTest
from engine.data.labels.table import TITLE_ROWS, TextTable, read_text
from engine.data.tables.headings import quoted

SAMPLE_ROWS = 200

_NO_VALUE = re.compile(r"|nan|-?inf(inity)?|na|#?n/a|<na>|null|\?|#[a-z/0]+[!?]", re.IGNORECASE)
_CONTROL_CODE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
_WHOLE = re.compile(r"-?\d{1,15}[.,]00?|-?\d([.,]\d+)?[eE]\+0\d")


def tidy(cell: str) -> str:
    """Remove what only a program added: `1.0` is `1`, and spaces and accents have one form."""
    text = " ".join(_CONTROL_CODE.sub(" ", unicodedata.normalize("NFC", cell)).split())
    if _WHOLE.fullmatch(text) and (value := float(text.replace(",", "."))).is_integer():
        return str(int(value))
    return text


def is_blank(name: str) -> bool:
    """Tell whether a name is what spreadsheets, pandas and R write for a missing value."""
    return bool(_NO_VALUE.fullmatch(name))


def blank_problem(role: str, name: str) -> str:
    state = f"'{name}', which stands for no value" if name else "empty"
    return f"the {role} is {state}; fill it in, or remove the row"


@dataclass(frozen=True)
class Rows:
    """These are the lines of a table's rows, and what has been found wrong with them."""

    path: Path
    lines: Sequence[int]
    faults: Faults = field(default_factory=Faults)

    def fault(self, row: int, problem: str) -> None:
        line = self.lines[row]
        self.faults.add(str(line) if self.faults.is_full else f"{self.path} line {line}: {problem}")

    def fault_each(self, cells: Sequence[str], problems: Mapping[str, str]) -> None:
        """Add a fault for every row whose cell has one of the `problems`."""
        for row, cell in enumerate(cells) if problems else ():
            if cell in problems:
                self.fault(row, problems[cell])


class NamedTable:
    """A table of names, of which only the first rows are parsed until its columns are known."""

    def __init__(self, path: Path, is_header: HeaderTest) -> None:
        self.text = TextTable(path, read_text(path), is_header=is_header)
        if max(map(len, self.text.opening), default=0) > limits.TABLE_LINE:
            raise BadInput(
                f"{path}: a line has over {limits.TABLE_LINE:,} characters; is it the right file?"
            )
        self.sample = list(islice(self.text.each_row(), SAMPLE_ROWS))
        if not self.sample:
            raise BadInput(f"{path}: is empty; is it the right file?")
        opening = list(enumerate(cells for _, cells in self.sample[:TITLE_ROWS]))
        headers = [index for index, cells in opening if is_header(cells)]
        untitled = [index for index, cells in opening if sum(map(bool, cells)) > 1]
        self.has_header = bool(headers)
        self._top = [*headers, *untitled, 0][0]
        self.line, self.header = self.sample[self._top]
        """This is the header, or else the first row below any title."""

    def error(self, problem: str) -> BadInput:
        return self.text.error(self.line, problem)

    def first_cells(self, column: int) -> list[str]:
        rows = self.sample[self._top + 1 :]
        return [cells[column] for _, cells in rows if any(cells[column : column + 1])]

    def only(self, columns: list[int], role: str) -> int:
        """Return the one column that may serve, or of several the one that is headed `role`."""
        exact = [column for column in columns if words(self.header[column]) == (role,)]
        if len(exact or columns) > 1:
            raise self.error(
                f"{quoted(self.header, columns)} could each be the {role}; head the right one "
                f"'{role}', and no other"
            )
        return (exact or columns)[0]

    def reading_note(self, roles: Mapping[str, int]) -> str:
        """Say which column is read as what, and which are ignored."""
        read = [f"the {role} from {quoted(self.header, [x])}" for role, x in roles.items()]
        others = [x for x in range(len(self.header)) if x not in roles.values()]
        ignored = [x for x in others if self.header[x] or self.first_cells(x)]
        note = f"{self.text.path.name} gives {', '.join(read)}."
        return note + f" Ignored: {quoted(self.header, ignored)}." * bool(ignored)

    def read(self, names: int, others: Sequence[int]) -> tuple[Rows, list[list[str]]]:
        """Return the cells of the column of `names`, and then those of the `others`."""
        below = islice(self.text.each_row(), self._top + self.has_header, None)
        heading = self.header if self.has_header else None
        lines, previous = array("I"), self.line
        cells: list[list[str]] = [[] for _ in (names, *others)]
        repeating = list(zip(others, cells[1:], strict=True))
        # Labels, groups and splits repeat, so that one string can serve many rows.
        known: dict[str, str] = {}
        for line, row in self.text.fitted(below, heading, len(self.header)):
            if line > previous + 1:
                self._refuse_open_quote(previous, row)
            lines.append(previous := line)
            cells[0].append(row[names])
            for column, own in repeating:
                own.append(known.setdefault(row[column], row[column]))
        if not lines:
            raise self.error("there are no rows below this header")
        return Rows(self.text.path, lines), cells

    def _refuse_open_quote(self, previous: int, row: list[str]) -> None:
        """A remark may run over several lines, but a stray quote would swallow whole rows."""
        widths = range(sum(map(bool, self.header)), len(self.header) + 1)
        for cell in row:
            inner = [x.split(self.text.separator) for x in cell.split("\n")[1:] if x.strip()]
            if inner and 2 * sum(len(cells) in widths for cells in inner) >= len(inner):
                raise self.text.error(
                    previous + 1, "a quote opens here and takes in the rows below; close it"
                )
