"""Results as CSV, Markdown and LaTeX. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hsx_tui.views.text import visible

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


@dataclass(frozen=True)
class Sheet:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def is_figures(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)


def results_sheet(document: dict[str, Any]) -> Sheet:
    """A row for each of a study's variants, or for a search's front and finalists."""
    if document["kind"] == "search":
        listed = {each["id"]: each for each in [*document["front"], *document["finalists"]]}
        entries = [each | {"roles": " ".join(each["roles"]) or None} for each in listed.values()]
        keys = ["id", "roles", "epochs", "accuracy", "test_accuracy", "params", "flops"]
        keys += ["latency_ms", "memory_mb", "robustness", "fitness", "label"]
    else:
        entries = [_flat(variant) for variant in document["variants"]]
        keys = ["variant", "seeds", "accuracy", "delta", "low", "high", "verdict"]
        keys += ["edit", "f1_10", "f1_25", "f1_50"] if (document["data"] or {}).get("video") else []
        keys += ["train_seconds", "latency_ms"]
    return Sheet(keys, [[entry.get(key) for key in keys] for entry in entries])


def _flat(variant: dict[str, Any]) -> dict[str, Any]:
    finished = [trial for trial in variant["trials"] if trial["status"] == "finished"]
    metrics = [trial["phases"]["metrics"] for trial in finished if "phases" in trial]
    means = {key: sum(m[key] for m in metrics) / len(metrics) for key in next(iter(metrics), {})}
    low, high = variant["interval"] or (None, None)
    own = {"variant": variant["name"], "seeds": len(finished), "low": low, "high": high}
    return means | variant | own


def to_csv(sheet: Sheet) -> str:
    """A spreadsheet would run text that starts like a formula, so an apostrophe goes before it."""

    def safe(cell: Cell) -> Cell:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + _one_line(cell)

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([safe(cell) for cell in row] for row in [sheet.headings, *sheet.rows])
    return text.getvalue()


def to_markdown(sheet: Sheet) -> str:
    def escaped(cell: Cell) -> str:
        if not isinstance(cell, str):
            return _figure(cell)
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(cell))

    rule = ["---:" if sheet.is_figures(n) else "---" for n in range(len(sheet.headings))]
    heading, *rows = [list(map(escaped, row)) for row in [sheet.headings, *sheet.rows]]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *rows])


def to_latex(sheet: Sheet) -> str:
    def escaped(cell: Cell) -> str:
        if isinstance(cell, str):
            return "".join(_LATEX.get(character, character) for character in _one_line(cell))
        return "" if cell is None else f"${_figure(cell)}$"

    columns = "".join("r" if sheet.is_figures(n) else "l" for n in range(len(sheet.headings)))
    heading, *rows = [" & ".join(map(escaped, r)) + r" \\" for r in [sheet.headings, *sheet.rows]]
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", heading, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _one_line(text: str) -> str:
    return visible(text).replace("\n", " ")


def _figure(value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    return f"{value:.2f}" if abs(value) >= 0.1 or value == 0 else f"{value:.3f}"
