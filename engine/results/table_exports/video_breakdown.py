"""A video study's scores with a row for each video or each phase, for a spreadsheet or a paper."""

from collections.abc import Mapping
from dataclasses import replace

from engine.base.errors import BadInput, suggest
from engine.base.text import counted
from engine.records.metrics import phase_metrics
from engine.records.run import Run
from engine.results.by_video import PER_VIDEO, VideoScores, recorded_scores
from engine.results.phases import finished_results
from engine.results.tables import Column, Row, Table
from engine.results.video_tables import mean_cell, phase_table, units, video_metrics, video_table

BREAKDOWNS = ("video", "phase")
_RULES = "A phase counts in the videos whose labels hold it, and boundaries are not relaxed."
_NOTES = {
    "video": "Precision, recall, Jaccard and F1 are means over a video's phases. "
    "The last row is the mean ± sd over videos.",
    "phase": "Mean ± sd over videos. The last row is the mean ± sd of the phases' means.",
}


def breakdown_table(
    run: Run, by: str, wanted: str | None, labels: Mapping[str, str], *, flat: bool
) -> Table:
    """Every figure is a mean over a variant's seeds."""
    if by not in BREAKDOWNS:
        raise BadInput(f"there are no scores by '{by}'; {suggest(by, BREAKDOWNS)}")
    if not run.spec.is_video:
        raise BadInput(f"run {run.id} is on images, so it has no scores by {by}")
    if not (results := finished_results(run)):
        raise BadInput(f"run {run.id} has no results yet; see `hsx show {run.id}`")
    if wanted is not None and wanted not in results:
        raise BadInput(f"run {run.id} has no results of '{wanted}'; {suggest(wanted, results)}")
    scored = {k: recorded_scores(run, x) for k, x in results.items() if wanted in (None, k)}
    if flat:
        rows = [
            {"variant": name, "label": labels.get(name, name), "seeds": scores.seeds} | row
            for name, scores in scored.items()
            for row in _flat_rows(scores, by)
        ]
        return Table([Column(key, key) for key in rows[0]], rows)

    rows, seeds = [], []
    for name, scores in scored.items():
        table, label = (_by_video if by == "video" else _by_phase)(scores), labels.get(name, name)
        # LaTeX repeats only the first column in each panel, so that one names the variant too.
        owner = f"{label}: " * (len(scored) > 1)
        rows += [row | {"name": owner + row["name"]} for row in table.rows]
        seeds.append(f"{label}, {counted(scores.seeds, 'seed')}")
    about = f"Test scores ({units(scores.by_phase)}), as means over seeds: {'; '.join(seeds)}."
    notes = [f"{about} {_NOTES[by]} {_RULES}"]
    if run.status != "finished":
        notes.append(f"The run has not finished ({run.status}).")
    columns = [Column(x.key, x.heading, str if x.is_figures else None) for x in table.columns]
    return Table(columns, rows, notes=notes)


def _flat_rows(scores: VideoScores, by: str) -> list[Row]:
    rows = []
    for row in scores.video_rows() if by == "video" else scores.phase_rows():
        row.pop("phases", None)
        flat = {by: row.pop("name")}
        for key, value in row.items():
            parts = value if isinstance(value, dict) else {"mean": value}
            flat |= {key if part == "mean" else f"{key}_{part}": x for part, x in parts.items()}
        rows.append(flat)
    return rows


def _by_video(scores: VideoScores) -> Table:
    table, spreads = video_table(scores), scores.spreads()
    figures = table.columns[1:]
    rows = [row | {x.key: x.cell(row) for x in figures} for row in scores.video_rows()]
    last: Row = {"name": "all videos"}
    for metric in video_metrics(scores):
        own = spreads[metric.name]
        last[metric.name.removesuffix(PER_VIDEO)] = mean_cell(metric, own["mean"], own["sd_videos"])
    return replace(table, rows=[*rows, last])


def _by_phase(scores: VideoScores) -> Table:
    table, spreads = phase_table(scores), scores.spreads()
    last: Row = {"name": "all phases"}
    for metric in phase_metrics(scores.by_phase):
        own = spreads[metric.name]
        last[metric.name] = mean_cell(metric, own["mean_of_phases"], own["sd_phases"])
    return replace(table, rows=[*table.rows, last])
