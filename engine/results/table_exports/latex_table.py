"""A table as LaTeX that needs only booktabs, laid out to fit the width of an article."""

import re
from collections.abc import Sequence
from dataclasses import replace

from engine.results.table_exports.latex_text import CODE_POINT, latex_text
from engine.results.tables import Cell, Column, Row, Table

# Lengths are in points, for Computer Modern at the footnote size of a 10-point article.
TEXT_WIDTH = 343
"""The text is 345 wide. The rest allows for errors in the estimated widths."""
WIDEST_COLUMN = 150
LEAST_GAP, USUAL_GAP = 6, 12
MARK_WIDTH = 6
_WIDTHS = {
    **dict.fromkeys(".,:;'!|[]il", 2.4),
    **dict.fromkeys(" -fj", 2.85),
    **dict.fromkeys("()rstI", 3.35),
    **dict.fromkeys("cez", 3.8),
    **dict.fromkeys("0123456789ago_/–", 4.25),
    **dict.fromkeys("bdhknpquvxy", 4.75),
    **dict.fromkeys("mMW%Δ", 7.8),
}
OTHER_WIDTH = 6.7


class AttachedColumn(Column):
    """A column that means little without the one before it, so that no panel parts them."""


def to_latex(table: Table) -> str:
    """It is no float, so that the paper gives it a caption and a place."""
    if _width(table.columns, table.rows) > TEXT_WIDTH:
        table = _with_constants_in_a_note(table)
    panels = _panels(table)
    tabulars = [_tabular(each, table.rows, fills_line=len(panels) > 1) for each in panels]
    notes = [latex_text(note) + r"\par" for note in table.notes]
    lines = [
        r"% Needs \usepackage{booktabs}. Put \input{this file} in a table, below its \caption.",
        r"\noindent\begin{minipage}{\linewidth}\centering\footnotesize",
        "\\par\\medskip\n".join(tabulars),
        *([r"\par\smallskip\raggedright\scriptsize", *notes] if notes else []),
        r"\end{minipage}",
    ]
    return "\n".join(lines) + "\n"


def _with_constants_in_a_note(table: Table) -> Table:
    """Details that every row shares, as swaps of activations share their size, are said once."""
    texts = {each: {str(each.cell(row)) for row in table.rows} for each in table.columns}
    shared = [each for each in table.columns if each.is_detail and len(texts[each]) == 1]
    if len(table.rows) < 2 or not shared:
        return table
    facts = ", ".join(f"{each.heading} {min(texts[each])}" for each in shared)
    rest = table.without(each.key for each in shared)
    return replace(rest, notes=[f"In every row: {facts}.", *table.notes])


def _panels(table: Table) -> list[list[Column]]:
    """Split a table that is too wide into panels, each of which repeats the first column."""
    if _width(table.columns, table.rows) <= TEXT_WIDTH:
        return [list(table.columns)]
    first, *others = table.columns
    details = [each for each in others if each.is_detail]
    panels: list[list[Column]] = []

    def fits(columns: list[Column]) -> bool:
        return _width(columns, table.rows) <= TEXT_WIDTH

    def append(group: list[Column], *, apart: bool = False) -> None:
        if apart or not (panels and fits(panels[-1] + group)):
            panels.append([first])
        panels[-1] += group

    for group in _groups([each for each in others if not each.is_detail]):
        append(group)
    if len(panels) > 1 and fits(panels[0] + details):
        panels[0] += details
    else:
        for column in details:
            append([column], apart=len(panels) == 1)
    return panels


def _groups(columns: list[Column]) -> list[list[Column]]:
    groups: list[list[Column]] = []
    for column in columns:
        if not (groups and isinstance(column, AttachedColumn)):
            groups.append([])
        groups[-1].append(column)
    return groups


def _tabular(columns: list[Column], rows: Sequence[Row], *, fills_line: bool) -> str:
    spare = (TEXT_WIDTH - _width(columns, rows)) / max(1, len(columns) - 1)
    gap = LEAST_GAP if fills_line else min(USUAL_GAP, LEAST_GAP + max(0, spare))
    alignment = "".join("r" if each.is_figures else "l" for each in columns)
    name, opening = "tabular", "{@{}"
    if fills_line:
        name, opening = "tabular*", r"{\linewidth}{@{\extracolsep{\fill}}"
    cells = zip(*(_column_cells(each, rows) for each in columns), strict=True)
    heading, *body = [" & ".join(row) + r" \\" for row in cells]
    lines = [
        rf"\setlength{{\tabcolsep}}{{{gap // 2:.0f}pt}}%",
        rf"\begin{{{name}}}{opening}{alignment}@{{}}}}",
        *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
        rf"\end{{{name}}}",
    ]
    return "\n".join(lines)


def _column_cells(column: Column, rows: Sequence[Row]) -> list[str]:
    """The heading, and then a cell for each row."""
    room = _room_for_marks(column, rows)
    lines = [_wrapped(latex_text(line), line) for line in _heading_lines(column, rows)]
    stacked = r"\shortstack[{}]{{{}\strut\\[-3pt]\vphantom{{(}}{}}}"
    cells = [stacked.format("lr"[column.is_figures], *lines)] if len(lines) > 1 else lines
    for row in rows:
        cell = _cell(column, row)
        if isinstance(row.get(column.key), int | float):
            text = f"${column.text(row)}$"
        else:
            text = cell.written(_figure if column.is_figures else latex_text, r"\textbf{{{}}}")
        marks = latex_text(cell.marks)
        # Marks get a box of their own, so that the figures before them stay in line.
        text += rf"\makebox[{room}pt][l]{{\,{marks}}}" if room and column.is_figures else marks
        cells.append(_wrapped(text, str(cell)))
    return cells


def _cell(column: Column, row: Row) -> Cell:
    """A figure gets a true minus sign, which is wider than a hyphen."""
    cell = column.cell(row)
    return replace(cell, text=cell.text.replace("-", "−")) if column.is_figures else cell


def _figure(text: str) -> str:
    return latex_text(text).replace(r" $\pm$ ", r"\,$\pm$\,")


def _wrapped(latex: str, text: str) -> str:
    if _text_width(text) <= WIDEST_COLUMN:
        return latex
    breakable = re.sub(r"\\_|(?<!\\)[@+/,=]", r"\g<0>\\allowbreak{}", latex)
    return rf"\parbox[t]{{{WIDEST_COLUMN}pt}}{{\raggedright {breakable}\strut}}"


def _heading_lines(column: Column, rows: Sequence[Row]) -> list[str]:
    """A heading that is wider than its cells takes two lines."""
    if _text_width(column.heading) <= _body_width(column, rows):
        return [column.heading]
    words = column.heading.split()
    breaks = [[" ".join(words[:x]), " ".join(words[x:])] for x in range(1, len(words))]
    return min(breaks, key=lambda lines: max(map(_text_width, lines)), default=[column.heading])


def _width(columns: Sequence[Column], rows: Sequence[Row]) -> float:
    """An estimate from the widths of the letters."""
    widths = (
        max(_body_width(x, rows), *map(_text_width, _heading_lines(x, rows))) for x in columns
    )
    return LEAST_GAP * (len(columns) - 1) + sum(min(WIDEST_COLUMN, each) for each in widths)


def _body_width(column: Column, rows: Sequence[Row]) -> float:
    widest = max((_cell_width(_cell(column, row)) for row in rows), default=0)
    return widest + _room_for_marks(column, rows)


def _room_for_marks(column: Column, rows: Sequence[Row]) -> int:
    most = max((len(column.cell(row).marks) for row in rows), default=0)
    return most and 2 + MARK_WIDTH * most


def _cell_width(cell: Cell) -> float:
    # Bold is wider, and the spaces around ± are thin.
    extra = 0.16 * cell.bold * _text_width(cell.text) - 2.8 * bool(cell.spread)
    return _text_width(str(cell)) + extra


def _text_width(text: str) -> float:
    # A character that is set as its code point takes the room of several.
    code_points = latex_text(text).count(CODE_POINT)
    return sum(_WIDTHS.get(each, OTHER_WIDTH) for each in text) + 5 * OTHER_WIDTH * code_points
