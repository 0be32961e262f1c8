"""Several studies in one table: a row for each variant, and columns for each run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from engine.base.text import MISSING, listed
from engine.results.study import seeds_text
from engine.results.table_exports.flat_tables import flat_table
from engine.results.table_exports.latex_table import AttachedColumn
from engine.results.table_exports.row_settings import alike
from engine.results.table_exports.summary import (
    UNFINISHED,
    Summary,
    bold_note,
    caveat_marks,
    caveats,
    footnotes,
)
from engine.results.tables import Cell, Column, Row, Table

VERDICT_MARKS = {
    "better": "↑",
    "worse": "↓",
    "equivalent": "≈",
    "inconclusive": "?",
    "unstable": "×",
}

Studies = Mapping[str, Summary]
"""Each run's summary, by the heading of its column."""


def headings(names: Mapping[str, str]) -> list[str]:
    """From the runs' names by id. A name that would head two columns gets the run's id too."""
    counts = Counter([*names.values(), "variant", "label", "differs_in"])
    return [name if counts[name] == 1 else f"{name} ({id})" for id, name in names.items()]


def side_by_side(studies: Studies, differences: list[str]) -> Table:
    """A verdict stands beside the paired difference, which the means may seem to gainsay."""
    rows = _rows(studies)
    columns = [Column("label", "variant")]
    for heading, study in studies.items():
        seeds, delta = f"{heading}: seeds", f"{heading}: delta"
        columns.append(Column(heading, heading + UNFINISHED * bool(study.unfinished), str))
        columns.append(AttachedColumn(seeds, "seeds", str))
        columns += [AttachedColumn(delta, "Δ", str)] * (len(study.rows) > 1)
        for row in rows.values():
            row[heading] = Cell(MISSING)
        for own, mean in zip(study.rows, study.means(), strict=True):
            paired = "" if own["delta"] is None else study.figure(own["delta"], "+")
            rows[own["variant"]] |= {
                heading: replace(mean, marks=caveat_marks(own)),
                seeds: Cell(seeds_text(own)),
                delta: Cell(paired, marks=VERDICT_MARKS.get(own["verdict"], "")),
            }
    return Table(columns, list(rows.values()), notes=_notes(studies, differences))


def flat_side_by_side(studies: Studies, differing: Mapping[str, list[str]]) -> Table:
    """Each run's column holds bare means, and further columns hold what goes with them."""
    rows, keys = _rows(studies), ["variant", "label", *studies]
    for group in (("sd", "seeds", "verdict", "caveats"), ("delta", "low", "high")):
        for heading, study in studies.items():
            keys += [f"{heading}: {key}" for key in group]
            for own in study.rows:
                values = own | {"caveats": caveats(own)}
                named = {f"{heading}: {key}": values[key] for key in group}
                rows[own["variant"]] |= {heading: own["test"], **named}
    for name, row in rows.items():
        row["differs_in"] = "; ".join(differing[name])
        row |= {f"{x}: metric": own.metric and own.metric.name for x, own in studies.items()}
    keys += ["differs_in", *(f"{heading}: metric" for heading in studies)]
    return flat_table(keys, list(rows.values()))


def _rows(studies: Studies) -> dict[str, Row]:
    return {
        row["variant"]: {"variant": row["variant"], "label": row["label"]}
        for study in studies.values()
        for row in study.rows
    }


def _notes(studies: Studies, differences: list[str]) -> list[str]:
    named = [(f"{row['label']} in {x}", row) for x, study in studies.items() for row in study.rows]
    rows = [row for _, row in named]
    score = _by_run(
        {
            heading: study.score + " (lower is better)" * study.lower_is_better
            for heading, study in studies.items()
        }
    )
    sentences = [f"Mean ± sd of {score} over seeds.", bold_note(rows)]
    given = {row["verdict"] for row in rows}
    if any(len(study.rows) > 1 for study in studies.values()):
        reference = _by_run({heading: study.reference for heading, study in studies.items()})
        sentences.append(
            f"Δ is the difference within a run from {reference} on the seeds they share; where "
            "their seeds differ, it is not the difference of the means."
        )
    if legend := [f"{mark} {name}" for name, mark in VERDICT_MARKS.items() if name in given]:
        sentences.append(f"Verdicts: {', '.join(legend)}.")
    notes = [" ".join(sentences), *differences]
    for part in ("context", "coverage"):
        texts = alike({heading: " ".join(getattr(x, part)) for heading, x in studies.items()})
        notes += [f"For {runs}: " * (len(texts) > 1) + text for text, runs in texts.items() if text]
    unfinished = [f"{x} ({study.unfinished})" for x, study in studies.items() if study.unfinished]
    notes += footnotes(named)
    return notes + [f"{UNFINISHED} Not finished: {listed(unfinished)}."] * bool(unfinished)


def _by_run(texts: Mapping[str, str]) -> str:
    groups = alike(texts)
    return listed([text + f" (in {runs})" * (len(groups) > 1) for text, runs in groups.items()])
