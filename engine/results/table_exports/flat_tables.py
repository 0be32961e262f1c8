"""A run's results with one plain value in each cell.

Scripts read the columns of the CSV file by their keys or their places, so new ones come last.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from engine.records.guessing import (
    guess_notes,
    guess_score,
    no_better_than_guess,
)
from engine.records.metrics import METRICS, main_metrics, phase_metrics
from engine.records.rival_studies import rival_studies
from engine.records.run import Run
from engine.results.document import document
from engine.results.rivals import (
    COSTS,
    recipe_notes,
    rivals_conclusion,
    verdict_notes,
    verdict_rows,
)
from engine.results.runtime_notes import int8_notes, latency_note
from engine.results.search import finalist_row
from engine.results.table_exports.summary import Summary, caveats
from engine.results.tables import Column, Row, Table
from engine.spec.runtimes import INT8

_HEADINGS = {name: metric.title for name, metric in METRICS.items()} | {
    "roles": "chosen as",
    "label": "genome",
}
_LAST_SCORES = ("macro_f1", "auc", "top5", "log_loss")


def study_results(run: Run, summary: Summary) -> Table:
    """`accuracy`, `val_accuracy` and `sd` are accuracy's, whatever the run's metric is."""
    rows = [
        row
        | {"score": row["test"], "val_score": row["val"], "score_sd": row["sd"]}
        | {"sd": row["accuracy_sd"], "caveats": caveats(row), **_about_scores(run)}
        for row in summary.rows
    ]
    scores = [x.name for x in main_metrics(key for row in rows for key in row) if x.function]
    keys = ["variant", "seeds", "accuracy", "delta", "low", "high", "verdict"]
    keys += ["edit", "f1_10", "f1_25", "f1_50"] * run.spec.is_video
    keys += ["train_seconds", "latency_ms", "val_accuracy"]
    keys += [name for name in scores if name not in _LAST_SCORES]
    keys += ["sd", "label", "params", "flops", "tuned", "caveats", *scores]
    keys += ["score", "val_score", "score_sd", *_about_scores(run)]
    keys += [each.name for each in phase_metrics(key for row in rows for key in row)]
    keys += ["runtime", *["float_val", "float_test"] * (run.spec.runtime == INT8)]
    return flat_table(keys, rows)


def search_results(run: Run, *, flat: bool) -> Table:
    """A row for each candidate on the front, each finalist and each rival.

    Unless it is `flat`, the table leaves out what is empty or repeated, and has notes.
    """
    whole, metric = document(run), run.metric
    listed = {each["id"]: each for each in [*whole["front"], *whole["finalists"]]}
    finals = {name: finalist_row(run, run.candidates[name]) for name in listed}
    for each in whole.get("rivals", ()):
        listed[each["id"]] = each
        finals[each["id"]] = finalist_row(run, run.rivals[each["id"]].as_candidate())
    verdicts = _verdict_cells(run)
    judged = [key for cells in verdicts.values() for key in cells]
    about = _about_scores(run) | {"runtime": run.spec.runtime}
    rows = [each | finals[name] | verdicts.get(name, {}) | about for name, each in listed.items()]
    in_float = ["float_score", "float_test_score"] * (run.spec.runtime == INT8)
    retrained = [key for row in finals.values() for key in row if key not in ("status", *in_float)]
    keys = ["id", "roles", "epochs", "accuracy", "test_accuracy", "params", "flops"]
    keys += ["latency_ms", "memory_mb", "robustness", "fitness", "label"]
    keys += sorted(retrained, key=lambda key: key.partition("_")[2] in ("score", *_LAST_SCORES))
    headings = {"accuracy": "val accuracy (%)", "final_epochs": "retrained: epochs"}
    headings["score"] = f"val {metric.title}"
    headings |= {"float_score": "float: val", "float_test_score": "retrained, float: test"}
    for name, each in (METRICS | {"score": metric}).items():
        for split in ("val", "test"):
            headings[f"{split}_{name}"] = f"retrained: {split} {each.title}"
    if flat:
        return flat_table([*keys, "score", *about, *in_float, *judged], rows, headings)

    # The run's metric takes the places that accuracy has in the flat table.
    places = {"accuracy": "score", "test_accuracy": "test_score", "val_accuracy": "val_score"}
    keys = [places.get(key, key) for key in keys] + ["test_accuracy", *in_float]
    keys += [key for key in judged if "_ratio vs " not in key]
    filled = {key for row in rows for key, value in row.items() if value is not None}
    keys = [key for key in keys if key in filled - {f"test_{metric.name}"}]
    formats = {f"test_{name}": each.format for name, each in METRICS.items()}
    formats |= dict.fromkeys(places.values(), metric.format)
    table = flat_table(keys or ["id"], rows, headings)
    columns = [replace(x, format=formats.get(x.key, x.format)) for x in table.columns]
    warnings = [f"Warning: {name} is no better than that." for name in no_better_than_guess(run)]
    measuring = [latency_note(run.spec)] * ("latency_ms" in keys) + int8_notes(run.spec)
    rivals = [*recipe_notes(run), *rivals_conclusion(run).splitlines(), *verdict_notes(run)]
    return Table(columns, rows, notes=[*guess_notes(run), *warnings, *measuring, *rivals])


def _verdict_cells(run: Run) -> dict[str | None, Row]:
    """Each finalist's verdict and cost ratios against each rival, by its candidate's id."""
    cells: dict[str | None, Row] = {}
    keys = ["verdict", "delta", "low", "high", *(f"{cost}_ratio" for cost in COSTS)]
    for study in rival_studies(run):
        for row in verdict_rows(study)[1:]:
            own = cells.setdefault(run.variants[row["variant"]].candidate, {})
            own |= {f"{key} vs {study.reference}": row[key] for key in keys}
    return cells


def _about_scores(run: Run) -> Row:
    return {"metric": run.metric.name, "guess_score": guess_score(run)}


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
