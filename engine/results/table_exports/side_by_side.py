"""Several studies in one table: a row for each variant, and a column for each run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from engine.base.text import MISSING, counted, listed
from engine.results.table_exports.flat_tables import flat_table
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
    counts = Counter([*names.values(), "variant", "label"])
    return [name if counts[name] == 1 else f"{name} ({id})" for id, name in names.items()]


def side_by_side(studies: Studies) -> Table:
    rows = _rows(studies)
    columns = [Column("label", "variant")]
    for heading, study in studies.items():
        columns.append(Column(heading, heading + UNFINISHED * bool(study.unfinished), str))
        for row in rows.values():
            row[heading] = Cell(MISSING)
        for own, mean in zip(study.rows, study.means(), strict=True):
            marks = VERDICT_MARKS.get(own["verdict"], "") + caveat_marks(own)
            rows[own["variant"]][heading] = replace(mean, marks=marks)
    return Table(columns, list(rows.values()), notes=_notes(studies))


def flat_side_by_side(studies: Studies) -> Table:
    """Each run's column holds bare means, and further columns hold what goes with them."""
    rows, keys = _rows(studies), ["variant", "label", *studies]
    for heading, study in studies.items():
        for own in study.rows:
            more = {key: own[key] for key in ("sd", "seeds", "verdict")} | {"caveats": caveats(own)}
            named = {f"{heading}: {key}": value for key, value in more.items()}
            rows[own["variant"]] |= {heading: own["test"], **named}
            keys += named
    return flat_table(keys, list(rows.values()))


def _rows(studies: Studies) -> dict[str, Row]:
    return {
        row["variant"]: {"variant": row["variant"], "label": row["label"]}
        for study in studies.values()
        for row in study.rows
    }


def _notes(studies: Studies) -> list[str]:
    named = [(f"{row['label']} in {x}", row) for x, study in studies.items() for row in study.rows]
    rows = [row for _, row in named]
    seeds = sorted({row["seeds"] for row in rows if row["seeds"]})
    over = f"{seeds[0]} to " * (len(seeds) > 1) + counted(seeds[-1], "seed")
    score = _by_run({heading: study.score for heading, study in studies.items()})
    sentences = [f"Mean ± sd of {score} over {over}.", bold_note(rows)]
    given = {row["verdict"] for row in rows}
    if legend := [
        f"{mark} {verdict}" for verdict, mark in VERDICT_MARKS.items() if verdict in given
    ]:
        reference = _by_run({heading: study.reference for heading, study in studies.items()})
        sentences.append(f"Against {reference}, within each column: {', '.join(legend)}.")
    notes = [" ".join(sentences)]
    coverage = _alike({heading: " ".join(study.coverage) for heading, study in studies.items()})
    notes += [
        f"For {runs}: " * (len(coverage) > 1) + text for text, runs in coverage.items() if text
    ]
    unfinished = [f"{x} ({study.unfinished})" for x, study in studies.items() if study.unfinished]
    notes += footnotes(named)
    return notes + [f"{UNFINISHED} Not finished: {listed(unfinished)}."] * bool(unfinished)


def _alike(texts: Mapping[str, str]) -> dict[str, str]:
    """Each distinct text, with the runs that have it."""
    return {text: listed([x for x in texts if texts[x] == text]) for text in texts.values()}


def _by_run(texts: Mapping[str, str]) -> str:
    alike = _alike(texts)
    return listed([text + f" (in {runs})" * (len(alike) > 1) for text, runs in alike.items()])
