"""Results as CSV, Markdown and LaTeX. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from engine.base.text import one_line
from engine.records.metrics import METRICS, main_metrics
from engine.records.run import Run
from engine.results.document import document
from engine.results.search import finalist_row
from engine.results.study import study_table
from engine.results.tables import Column, Row, Table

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
_HEADINGS = {name: metric.title for name, metric in METRICS.items()} | {
    "delta": "difference",
    "low": "95% from",
    "high": "95% to",
    "train_seconds": "training (s)",
    "roles": "chosen as",
    "label": "genome",
}


def results_table(run: Run) -> Table:
    """A row for each of a study's variants, or for a search's front and finalists.

    Scripts read the columns of the CSV file by their keys, so new ones come last.
    """
    return _search_results(run) if run.spec.kind == "search" else _study_results(run)


def _study_results(run: Run) -> Table:
    rows = [row | {"val_accuracy": row["val"]} for row in study_table(run).rows]
    keys = ["variant", "seeds", "accuracy", "delta", "low", "high", "verdict"]
    keys += ["edit", "f1_10", "f1_25", "f1_50"] * run.spec.is_video
    keys += ["train_seconds", "latency_ms", "val_accuracy"]
    keys += [each.name for each in main_metrics(rows[0])]
    return _table(keys, rows, {"accuracy": "test accuracy (%)", "val_accuracy": "val accuracy (%)"})


def _search_results(run: Run) -> Table:
    whole = document(run)
    listed = {each["id"]: each for each in [*whole["front"], *whole["finalists"]]}
    finals = {name: finalist_row(run, run.candidates[name]) for name in listed}
    keys = ["id", "roles", "epochs", "accuracy", "test_accuracy", "params", "flops"]
    keys += ["latency_ms", "memory_mb", "robustness", "fitness", "label"]
    keys += [key for row in finals.values() for key in row if key != "status"]
    headings = {"accuracy": "val accuracy (%)", "final_epochs": "retrained: epochs"}
    for name, metric in METRICS.items():
        for split in ("val", "test"):
            headings[f"{split}_{name}"] = f"retrained: {split} {metric.title}"
    return _table(keys, [each | finals[name] for name, each in listed.items()], headings)


def _table(keys: list[str], rows: list[Row], own_headings: dict[str, str]) -> Table:
    words = {key for row in rows for key, value in row.items() if isinstance(value, str)}
    formats: Row = dict.fromkeys(words) | {"fitness": "{:.3f}".format}
    headings = _HEADINGS | own_headings
    columns = [Column(k, headings.get(k, k), formats.get(k, _figure)) for k in dict.fromkeys(keys)]
    return Table(columns, rows)


def to_csv(table: Table) -> str:
    """A spreadsheet would run text that starts like a formula, so an apostrophe goes before it."""

    def safe(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + one_line(cell)

    text, keys = io.StringIO(), [column.key for column in table.columns]
    rows = ([safe(row.get(key)) for key in keys] for row in table.rows)
    csv.writer(text, lineterminator="\n").writerows([keys, *rows])
    return text.getvalue()


def to_markdown(table: Table) -> str:
    heading, *rows = _cells(table, partial(re.sub, r"[\\`*_\[\]<>|&~$]", r"\\\g<0>"), "{}")
    rule = ["---:" if each.is_figures else "---" for each in table.columns]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *rows])


def to_latex(table: Table) -> str:
    cells = _cells(table, lambda text: text.translate(str.maketrans(_LATEX)), "${}$")
    heading, *rows = [" & ".join(row) + r" \\" for row in cells]
    columns = "".join("r" if each.is_figures else "l" for each in table.columns)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", heading, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _cells(table: Table, escape: Callable[[str], str], figure: str) -> list[list[str]]:
    """The headings and then the rows, with words escaped and figures in the form `figure`."""

    def cell(column: Column, value: object) -> str:
        if value is None or isinstance(value, str):
            return escape(one_line(value or ""))
        return figure.format((column.format or _figure)(value))

    rows = [{each.key: each.heading for each in table.columns}, *table.rows]
    return [[cell(each, row.get(each.key)) for each in table.columns] for row in rows]


def _figure(value: Any) -> str:
    if isinstance(value, int):
        return str(value)
    return f"{value:.2f}" if abs(value) >= 0.1 or value == 0 else f"{value:.3f}"
