"""Verdicts on other code's scores, as `hsx verdicts` prints them."""

from dataclasses import replace

from rich.console import Group

from engine.results.study import STUDY_COLUMNS
from engine.results.table_exports.summary import Summary
from engine.results.tables import Column, Row, Table, note_of
from hsx_tui.views.forest import Forest
from hsx_tui.views.tables import spaced


def verdicts_view(summary: Summary, margin: float, reading: str, next_steps: list[str]) -> Group:
    def delta(row: Row) -> str:
        return "" if row["delta"] is None else summary.figure(row["delta"], "+")

    columns = [
        STUDY_COLUMNS["variant"],
        STUDY_COLUMNS["seeds"],
        Column("test", summary.score, summary.figure),
        Column("sd", "sd", summary.figure),
        replace(STUDY_COLUMNS["delta"], show=delta),
        replace(STUDY_COLUMNS["interval"], show=summary.interval),
        STUDY_COLUMNS["verdict_text"],
    ]
    gains = map(_as_gain, summary.rows) if summary.lower_is_better else summary.rows
    forest = Forest(gains, summary.reference, margin, unit=f"points of {summary.score}")
    direction = ["Lower is better, so the plot shows how far the score falls."]
    return spaced(
        note_of([reading], ""),
        Table(columns, summary.rows),
        forest if forest.rows else None,
        note_of((f"✗ {x['variant']}, {x['lost']}" for x in summary.rows if x["lost"]), "trouble"),
        note_of(direction * summary.lower_is_better + summary.coverage, "note"),
        note_of(next_steps, "lead"),
    )


def _as_gain(row: Row) -> Row:
    """The plot has what is better on the right."""
    opposites = {"delta": row["delta"], "low": row["high"], "high": row["low"]}
    scores = {seed: -score for seed, score in row["scores"].items()}
    return row | {key: value and -value for key, value in opposites.items()} | {"scores": scores}
