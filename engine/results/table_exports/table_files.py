"""A table as CSV, Markdown or LaTeX. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Callable

from engine.base.text import one_line
from engine.results.table_exports.latex_table import to_latex
from engine.results.tables import Cell, Table


def to_csv(table: Table) -> str:
    """A spreadsheet would run text that starts like a formula, so an apostrophe goes before it."""

    def safe(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + one_line(cell)

    text, keys = io.StringIO(), [column.key for column in table.columns]
    rows = ([safe(row.get(key)) for key in keys] for row in table.rows)
    csv.writer(text, lineterminator="\n").writerows([map(safe, keys), *rows])
    return text.getvalue()


def to_markdown(table: Table) -> str:
    def written(cell: Cell) -> str:
        return cell.written(_markdown_text, "**{}**") + f" {cell.marks}" * bool(cell.marks)

    heading = [_markdown_text(each.heading) for each in table.columns]
    rule = ["---:" if each.is_figures else "---" for each in table.columns]
    rows = [[written(each.cell(row)) for each in table.columns] for row in table.rows]
    lines = [f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *rows]]
    return "".join(lines + [f"\n{_markdown_text(note)}\n" for note in table.notes])


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", one_line(text))


TABLE_FORMATS: dict[str, Callable[[Table], str]] = {
    ".csv": to_csv,
    ".md": to_markdown,
    ".tex": to_latex,
}
