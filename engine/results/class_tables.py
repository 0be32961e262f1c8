"""A run's tables by class: scores, classes won or lost, and the commonest confusions."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from engine.base.text import counted, one_line
from engine.records.data import DataInfo
from engine.records.run import Run
from engine.results.by_class import BySeed, class_rows, confusion_rows, counts_by_seed
from engine.results.class_changes import Changes, class_changes, spread_text
from engine.results.stored import first_to_show, tested_trials
from engine.results.tables import Column, Row, Table
from engine.store.folder import RunFolder

FEW_ROWS = 12
NAMED_CHANGES = 3
LISTED_CONFUSIONS = 15

_percent, _whole = "{:.1f}".format, "{:,}".format
_SCORES = [
    Column("class", "class"),
    Column("count", "count", _whole),
    Column("precision", "precision", _percent),
    Column("recall", "recall", _percent),
    Column("f1", "F1", _percent),
]
_CHANGES = [
    Column("variant", "variant"),
    Column("class", "class"),
    Column("change", "Δ recall", "{:+.1f}".format),
    Column("spread", "over seeds", str),
    Column("remark", ""),
]


def class_tables(run: Run) -> list[Table | None]:
    """The tables that are short enough for a summary. They come from the record alone."""
    counts = counts_by_variant(run)
    if not (run.data and counts):
        return []
    is_few = len(run.data.classes) <= FEW_ROWS
    scores = scores_table(run, counts, FEW_ROWS) if is_few else None
    return [scores, changes_table(run, changes_by_variant(run, counts))]


def counts_by_variant(run: Run, folder: RunFolder | None = None) -> dict[str, BySeed]:
    if run.data is None:
        return {}
    found = {name: counts_by_seed(run.data, x, folder) for name, x in tested_trials(run).items()}
    return {name: seeds for name, seeds in found.items() if seeds}


def changes_by_variant(run: Run, counts: Mapping[str, BySeed]) -> dict[str, Changes]:
    assert run.data
    reference = counts.get(run.reference, {})
    found = {
        name: class_changes(run.data.classes, own, reference)
        for name, own in counts.items()
        if name != run.reference
    }
    return {name: changes for name, changes in found.items() if changes}


def scores_table(run: Run, counts: Mapping[str, BySeed], most_rows: int) -> Table | None:
    """Every variant's classes if they fit, else the chosen variant's, else its weakest."""
    chosen = first_to_show(run)
    if not (run.data and chosen and chosen.variant in counts):
        return None
    classes = run.data.classes
    if len(counts) > 1 and len(counts) * len(classes) <= most_rows:
        rows = [
            row | {"variant": name}
            for name, seeds in counts.items()
            for row in class_rows(classes, [*seeds.values()])
        ]
        rows.sort(key=lambda row: row["true"])
        columns = [_SCORES[0], Column("variant", "variant"), *_SCORES[1:]]
        return Table(columns, rows, "Test scores by class, %, of all seeds together")
    seeds = counts[chosen.variant]
    rows, which = class_rows(classes, [*seeds.values()]), "by class"
    if len(rows) > most_rows:
        rows = sorted((row for row in rows if row["count"]), key=lambda row: row["f1"])[:most_rows]
        which = f"of the {len(rows)} weakest of {len(classes):,} classes"
    title = f"Test scores {which}, %: {chosen.variant}, {counted(len(seeds), 'seed')}"
    return Table(_SCORES, rows, title)


def changes_table(run: Run, changes: Mapping[str, Changes]) -> Table | None:
    """Each variant's greatest gains and losses, among those that all its seeds agree on."""
    paired = {name: own for name, own in changes.items() if own.seeds > 1}
    named = NAMED_CHANGES if len(paired) <= 4 else 1
    rows: list[Row] = []
    for name, own in paired.items():
        for outcome in ("won", "lost"):
            found = own.having(outcome)
            remark = f"{len(found)} {outcome}, {own.by_chance:.1f} by chance"
            rows += [
                row | {"variant": name, "spread": spread_text(row), "remark": remark * (not place)}
                for place, row in enumerate(found[:named])
            ]
    title = f"Classes won or lost on every seed against {one_line(run.reference)} (no verdict)"
    return Table(_CHANGES, rows, title) if rows else None


def confusions_table(data: DataInfo, confusion: NDArray[np.int64], seeds: int) -> Table | None:
    """`confusion` is the sum over that many seeds."""
    rows = confusion_rows(data.classes, confusion)[:LISTED_CONFUSIONS]
    unit = "frames" if data.video else "images"
    columns = [
        Column("class", "true class"),
        Column("taken_for", "predicted"),
        Column("count", f"{unit} a seed", lambda count: f"{count / seeds:,.1f}"),
        Column("share", "% of the true class", _percent),
    ]
    return Table(columns, rows, "The commonest confusions") if rows else None
