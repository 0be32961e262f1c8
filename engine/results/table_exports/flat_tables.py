"""A run's results with one plain value in each cell.

Scripts read the columns of the CSV file by their keys or their places, so new ones come last.
"""

from collections.abc import Iterable
from typing import Any

from engine.records.metrics import METRICS, main_metrics
from engine.records.run import Run
from engine.results.document import document
from engine.results.search import finalist_row
from engine.results.table_exports.summary import Summary, caveats
from engine.results.tables import Column, Row, Table

_HEADINGS = {name: metric.title for name, metric in METRICS.items()} | {
    "roles": "chosen as",
    "label": "genome",
}


def study_results(run: Run, summary: Summary) -> Table:
    rows = [row | {"val_accuracy": row["val"], "caveats": caveats(row)} for row in summary.rows]
    keys = ["variant", "seeds", "accuracy", "delta", "low", "high", "verdict"]
    keys += ["edit", "f1_10", "f1_25", "f1_50"] * run.spec.is_video
    keys += ["train_seconds", "latency_ms", "val_accuracy"]
    keys += [
        each.name for each in main_metrics(key for row in rows for key in row) if each.function
    ]
    return flat_table([*keys, "sd", "label", "params", "flops", "tuned", "caveats"], rows)


def search_results(run: Run) -> Table:
    """A row for each candidate on the front, and for each finalist."""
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
    return flat_table(keys, [each | finals[name] for name, each in listed.items()], headings)


def flat_table(
    keys: Iterable[str], rows: list[Row], own_headings: dict[str, str] | None = None
) -> Table:
    words = {key for row in rows for key, value in row.items() if isinstance(value, str)}
    formats: Row = dict.fromkeys(words) | {"fitness": "{:.3f}".format}
    headings = _HEADINGS | (own_headings or {})
    columns = [Column(k, headings.get(k, k), formats.get(k, _figure)) for k in dict.fromkeys(keys)]
    return Table(columns, rows)


def _figure(value: Any) -> str:
    if isinstance(value, int):
        return str(value)
    return f"{value:.2f}" if abs(value) >= 0.1 or value == 0 else f"{value:.3f}"
