"""A text file as numbered rows of cells, with the numbers and times that people type in them."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from engine.base import limits
from engine.base.errors import BadInput, suggest
from engine.data.labels.choices import NO_CHOICES, LabelChoices, Track, quoted
from engine.data.labels.columns import FRAME, START, TIME, is_remark, phase_column, time_column
from engine.data.labels.names import plain
from engine.data.labels.separator import HeaderTest, find_separator

TextRow = tuple[int, list[str]]
"""A row is a line's number, from 1, and its cells."""

TITLE_ROWS = 30
"""A header must stand within this many rows."""
USUAL_TITLES = 5
"""A title may be longer than this only above a header, or above at least as many rows."""

_LINE = re.compile(r".*\n|.+")
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+,\d+")
_GROUP_GAP = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > limits.LABEL_BYTES:
            raise BadInput(
                f"{path}: larger than {limits.LABEL_BYTES // 10**6} MB; is it the right file?"
            )
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8)") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check the path and its permissions") from None
    if text.count("\n") > limits.LABEL_ROWS:
        raise BadInput(f"{path}: more than {limits.LABEL_ROWS:,} lines; is it the right file?")
    return text


@dataclass(frozen=True)
class TextTable:
    path: Path
    text: str
    predicted: bool = False
    """This is true if the file is read for its predictions, and not for its true labels."""
    is_header: HeaderTest | None = None
    """This recognises the header of a table of names. A table of times or frames needs none."""
    choices: LabelChoices = NO_CHOICES
    offers: dict[str, list[str]] = field(default_factory=dict)
    """`choose` records here the names that the file has for each kind of track."""
    left_out: dict[str, str] = field(default_factory=dict)
    """This says, by video, why the choices leave it no rows."""

    def choose(self, track: Track, found: Iterable[str], video: str | None = None) -> list[str]:
        """Return the chosen ones among the tiers, subjects or columns `found`, or the only one.

        If none of those of a `video` is chosen, that is recorded in `left_out` and not raised.
        """
        names = list(dict.fromkeys(found))
        self.offers.setdefault(track, []).extend(names)
        wanted, option = self.choices.chosen(track), self.choices.prefix + track
        if chosen := self.choices.among(track, names):
            return chosen
        if len(set(map(plain, names))) < 2 and (self.predicted or not wanted):
            return names
        within = f" for '{video}'" if video else ""
        if not wanted:
            raise BadInput(
                f"{self.path}: has labels{within} in several {track}s, {quoted(names)}; "
                f"choose with {option}"
            )
        fault = (
            f"{self.path}: has no labels{within} in the {track} {quoted(wanted)} of {option}; "
            + suggest(wanted[0], names)
        )
        if not video:
            raise BadInput(fault)
        self.left_out[video] = fault
        return []

    @cached_property
    def json(self) -> object:
        try:
            return json.loads(self.text)
        except json.JSONDecodeError as error:
            raise self.error(error.lineno, f"not JSON ({error.msg}); export it again") from None
        except (RecursionError, ValueError):
            return None

    @cached_property
    def opening(self) -> list[str]:
        """Return the first lines that are neither empty nor comments."""
        lines = filter(_has_content, _lines(self.text))
        return [line.strip() for line in islice(lines, 200)]

    @cached_property
    def separator(self) -> str:
        return find_separator(self.opening, TITLE_ROWS, self.is_header)

    @cached_property
    def rows(self) -> list[TextRow]:
        """Return the rows, without empty ones and `#` comments."""
        return list(self.each_row())

    def each_row(self) -> Iterator[TextRow]:
        """Yield the same rows one by one, for a table too long to keep all its cells."""
        text = self.text.replace("\t", " ") if self.separator == " " else self.text
        reader = csv.reader(_lines(text), delimiter=self.separator, skipinitialspace=True)
        line = 0
        try:
            for typed in reader:
                line, cells = reader.line_num, list(map(str.strip, typed))
                if self.separator == " ":
                    cells = [cell for cell in cells if cell]
                opening = " ".join(cells[:2]) if self.separator == " " else "".join(cells[:1])
                if any(cells) and not _is_comment(opening):
                    yield line, cells
        except csv.Error as error:
            raise self.error(line + 1, f"{error}; check its quotes") from None

    def error(self, line: int, problem: str) -> BadInput:
        return BadInput(f"{self.path} line {line}: {problem}")

    def below(self, header: int, columns: int) -> list[TextRow]:
        """Return the rows after row `header`, each with `columns` cells or more."""
        heading = self.rows[header][1] if header >= 0 else None
        return list(self.fitted(self.rows[header + 1 :], heading, columns))

    def fitted(
        self, rows: Iterable[TextRow], heading: list[str] | None, columns: int
    ) -> Iterator[TextRow]:
        """Yield the rows that do not repeat `heading`, each with `columns` cells or more."""
        joins = self.separator == " " and (heading is None or _ends_in_free_text(heading))
        for line, cells in rows:
            if cells == heading:
                continue
            if len(cells) < columns:
                cells = cells + [""] * (columns - len(cells))
            elif joins:
                cells = [*cells[: columns - 1], " ".join(cells[columns - 1 :])]
            elif any(cells[columns:]):
                raise self.error(
                    line,
                    f"has more than {columns} cells; put quotes around a value that contains "
                    f"'{self.separator}'",
                )
            yield line, cells

    def first_data_row(self, numbers: int) -> int | None:
        """Return the first row below any title, if it has `numbers` numbers and then a phase."""
        for index, (_, cells) in enumerate(self.rows[:TITLE_ROWS]):
            if any(cells[numbers:]) and None not in map(self.number, cells[:numbers]):
                return index if index <= max(USUAL_TITLES, len(self.rows) - index) else None
            if not self._is_title(cells):
                return None
        return None

    def _is_title(self, cells: list[str]) -> bool:
        """Tell whether a row is a title, and not an unknown header or a damaged first row."""
        if self.separator != " ":
            return sum(map(bool, cells)) < 2
        timed = time_column(cells, (*START, *FRAME, *TIME)) is not None
        numbered = cells[0][0].isdigit() and not _DATE.match(cells[0])
        return not timed and not numbered and self.number(cells[0]) is None

    def number(self, cell: str) -> float | None:
        """Parse `12`, `1.5`, `1,5`, `1 200` or `0:01:02.5`. Return None if it is no number."""
        try:
            value = float(cell)
        except ValueError:
            return self._typed_number(cell)
        return value if math.isfinite(value) else None

    def _typed_number(self, cell: str) -> float | None:
        if clock := _CLOCK.fullmatch(cell):
            hours, minutes, seconds = clock.groups("0")
            return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
        cell = _GROUP_GAP.sub("", cell)
        if _GROUPED.fullmatch(cell) and (self.separator == "," or "." in cell):
            cell = cell.replace(",", "")
        elif _GROUPED_BY_POINTS.fullmatch(cell):
            cell = cell.replace(".", "")
        cell = cell.replace(",", ".")
        return float(cell) if re.fullmatch(r"-?\d{1,15}(\.\d+)?([eE][-+]?\d\d?)?", cell) else None

    def time(self, line: int, cell: str) -> float:
        value = self.number(cell)
        if value is None or value < 0:
            raise self.error(line, f"'{cell[:40]}' is not a time; write it like 62.5 or 0:01:02.5")
        return value

    def refuse_grouped_milliseconds(self, latest: TextRow, column: int) -> None:
        """Refuse milliseconds whose highest, in the row `latest`, is written like `12.000`."""
        line, cells = latest
        cell = cells[column]
        if re.fullmatch(r"[1-9]\d*[.,]\d{3}", cell) and self.time(line, cell) < 1000:
            raise self.error(line, f"'{cell}' could be thousands or a fraction; write whole ms")

    def frame(self, line: int, cell: str) -> int:
        if cell.isdecimal() and len(cell) < 16:
            return int(cell)
        # Spreadsheets that separate cells by semicolons group thousands by points.
        grouped = _THOUSANDS.fullmatch(cell.replace(".", ",") if self.separator == ";" else cell)
        value = self.number(re.sub("[.,]", "", cell) if grouped else cell)
        if value is None or value < 0 or not value.is_integer() or ":" in cell:
            raise self.error(
                line, f"'{cell[:40]}' is not a frame number; write a whole number, 0 or more"
            )
        return int(value)


def _lines(text: str) -> Iterator[str]:
    """`io.StringIO` would copy the whole text, at four bytes a character."""
    return map(re.Match.group, _LINE.finditer(text))


def _ends_in_free_text(header: list[str]) -> bool:
    """Tell whether words left over at the end of a row belong to its last cell."""
    return phase_column(header) in (None, len(header) - 1) or is_remark(header[-1])


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not _is_comment(line)


def _is_comment(text: str) -> bool:
    """Tell whether text is a comment. `#1 knot` may be a phase, and a lone `#` a heading."""
    return text.startswith(("# ", "##"))
