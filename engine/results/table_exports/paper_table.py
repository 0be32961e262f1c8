"""One study as a table for a paper."""

from engine.base.text import MISSING, compact
from engine.records.metrics import ACCURACY, Metric, main_metrics, phase_metrics
from engine.results.study import seeds_text
from engine.results.table_exports.latex_table import AttachedColumn
from engine.results.table_exports.summary import (
    UNFINISHED,
    Summary,
    bold_note,
    caveat_marks,
    footnotes,
)
from engine.results.tables import Cell, Column, Row, Table


def _milliseconds(value: float) -> str:
    return f"{value:#.3g}" if value < 99.9 else f"{value:.0f}"


_COSTS = [
    Column("params", "params", compact, is_detail=True),
    Column("flops", "MACs", compact, is_detail=True),
    Column("latency_ms", "latency (ms)", _milliseconds, is_detail=True),
]
_OVER_PHASES = (
    "Precision, recall, Jaccard and F1 are means over the phases in a video's labels, and then "
    "over videos, without relaxed boundaries."
)
_DETAIL_NOTES = {
    "flops": "MACs are the multiply-adds for one input.",
    "tuned": "Tuned values were chosen on validation data.",
}


def paper_table(summary: Summary) -> Table:
    """A column for which no variant has a value is left out."""
    others = _other_metrics(summary)
    columns = [
        Column("label", "variant"),
        Column("test", summary.score + UNFINISHED * bool(summary.unfinished), str),
        Column("float_test", "float", summary.figure),
        Column("seeds", "seeds", str),
        Column("delta", "Δ", str),
        AttachedColumn("low", "95% interval", str),
        AttachedColumn("verdict", "verdict"),
        *(Column(metric.name, _heading(metric), str, is_detail=True) for metric in others),
        *_COSTS,
        Column("tuned", "tuned", is_detail=True),
    ]
    columns = [x for x in columns if any(row.get(x.key) is not None for row in summary.rows)]
    rows = [_cells(summary, row) for row in summary.rows]
    for metric in (None, *others):
        for row, cell in zip(rows, summary.means(metric), strict=True):
            row[metric.name if metric else "test"] = cell
    return Table(columns, rows, notes=_notes(summary, {column.key for column in columns}))


def _other_metrics(summary: Summary) -> list[Metric]:
    """The scores of video. A study that does not go by accuracy shows every other score too."""
    names = {key for row in summary.rows for key in row}
    known = [*main_metrics(names), *phase_metrics(names)]
    others = [each for each in known if each.function and each is not summary.metric]
    return [each for each in others if each.needs_video or summary.metric is not ACCURACY]


def _heading(metric: Metric) -> str:
    return metric.title if metric.is_time else metric.heading


def _cells(summary: Summary, row: Row) -> Row:
    return {
        "label": Cell(row["label"], marks=caveat_marks(row)),
        "float_test": row.get("float_test"),
        "seeds": Cell(seeds_text(row)),
        "delta": None if row["delta"] is None else summary.figure(row["delta"], "+"),
        "low": summary.interval(row),
        "verdict": row["verdict"],
        **{column.key: Cell(column.text(row)) for column in _COSTS},
        "tuned": row.get("tuned") or MISSING,
    }


def _notes(summary: Summary, shown: set[str]) -> list[str]:
    sentences = [f"Mean ± sd over seeds{'; lower is better' * summary.lower_is_better}."]
    if len(summary.rows) > 1:
        sentences.append(bold_note(summary.rows))
    if "delta" in shown:
        sentences.append(f"Δ is the difference from {summary.reference} on the seeds they share.")
    sentences += [*summary.context, *summary.coverage]
    sentences += [_OVER_PHASES] * bool(phase_metrics(shown))
    sentences += [note for key, note in _DETAIL_NOTES.items() if key in shown]
    sentences += [summary.latency] * ("latency_ms" in shown)
    notes = [" ".join(sentences), *footnotes([(row["label"], row) for row in summary.rows])]
    if summary.unfinished:
        notes.append(f"{UNFINISHED} The run has not finished ({summary.unfinished}).")
    return notes
