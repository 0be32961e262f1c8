"""Results as CSV, Markdown and LaTeX. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Sequence

from engine.base.text import visible
from engine.records.metrics import main_metrics
from engine.records.run import Run
from engine.results.document import document
from engine.results.study import study_table
from engine.results.tables import Column, Row, Table

Cell = str | int | float | None

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, these would be read as arguments of the line break before.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def results_table(run: Run) -> Table:
    """A row for each of a study's variants, or for a search's front and finalists.

    Its columns go by their keys. Scripts read these, so new ones come last.
    """
    rows: Sequence[Row]
    if run.spec.kind == "search":
        whole = document(run)
        listed = {each["id"]: each for each in [*whole["front"], *whole["finalists"]]}
        rows = [each | {"roles": " ".join(each["roles"]) or None} for each in listed.values()]
        keys = ["id", "roles", "epochs", "accuracy", "test_accuracy", "params", "flops"]
        keys += ["latency_ms", "memory_mb", "robustness", "fitness", "label"]
    else:
        rows = study_table(run).rows
        keys = ["variant", "seeds", "accuracy", "delta", "low", "high", "verdict"]
        keys += ["edit", "f1_10", "f1_25", "f1_50"] * run.spec.is_video
        keys += ["train_seconds", "latency_ms", *(each.name for each in main_metrics(rows[0]))]
    words = {key for row in rows for key, value in row.items() if isinstance(value, str)}
    return Table([Column(k, k, None if k in words else _figure) for k in dict.fromkeys(keys)], rows)


def _cells(table: Table) -> list[list[Cell]]:
    """The headings, and then each row's values."""
    values = ([row.get(column.key) for column in table.columns] for row in table.rows)
    return [[column.heading for column in table.columns], *values]


def to_csv(table: Table) -> str:
    """A spreadsheet would run text that starts like a formula, so an apostrophe goes before it."""

    def safe(cell: Cell) -> Cell:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + _one_line(cell)

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([safe(cell) for cell in row] for row in _cells(table))
    return text.getvalue()


def to_markdown(table: Table) -> str:
    def escaped(cell: Cell) -> str:
        if not isinstance(cell, str):
            return _figure(cell)
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(cell))

    rule = ["---:" if each.is_figures else "---" for each in table.columns]
    heading, *rows = [list(map(escaped, row)) for row in _cells(table)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *rows])


def to_latex(table: Table) -> str:
    def escaped(cell: Cell) -> str:
        if isinstance(cell, str):
            return "".join(_LATEX.get(character, character) for character in _one_line(cell))
        return "" if cell is None else f"${_figure(cell)}$"

    columns = "".join("r" if each.is_figures else "l" for each in table.columns)
    heading, *rows = [" & ".join(map(escaped, r)) + r" \\" for r in _cells(table)]
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", heading, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _one_line(text: str) -> str:
    return visible(text).replace("\n", " ")


def _figure(value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    return f"{value:.2f}" if abs(value) >= 0.1 or value == 0 else f"{value:.3f}"
