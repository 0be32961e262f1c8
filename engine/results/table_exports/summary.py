"""What the exported tables know of a study: its rows under the user's names, and their caveats."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from engine.base.text import MISSING, counted, listed
from engine.records.collapses import suspect_trials
from engine.records.guessing import (
    guess_notes,
    no_better_than_guess,
)
from engine.records.metrics import Metric
from engine.records.run import Run, Trial
from engine.records.score_text import (
    decimals,
)
from engine.results.fold_scores import pooling_notes
from engine.results.runtime_notes import int8_notes, latency_note, untrained_notes
from engine.results.study import interval_text, variant_row
from engine.results.table_exports.labels import with_labels
from engine.results.tables import Cell, Row
from engine.results.tuning import chosen_text
from engine.results.verdict_notes import coverage_notes

UNFINISHED = "§"
_CAVEATS = {
    "suspect": ("†", "Counted in the mean"),
    "lost": ("‡", "Left out of the mean"),
    "weak": ("!", "Warning"),
}
"""The mark and the footnote's opening for each caveat that a row may hold in words."""


@dataclass(frozen=True)
class Summary:
    rows: list[Row]
    """Each is a `variant_row` with its `label`, its caveats, and whether it `diverged`."""
    reference: str
    """The label of the variant that the others are compared with."""
    score: str
    """What the rows hold under `test`, as a heading."""
    coverage: list[str]
    unfinished: str = ""
    """The status of a run that has not finished."""
    lower_is_better: bool = False
    digits: int = 2
    metric: Metric | None = None
    """Scores from other training code have none."""
    context: Sequence[str] = ()
    """Sentences on the folds, and on what guessing scores."""
    latency: str = ""
    """A sentence on where the latency was measured."""

    def figure(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.{self.digits}f}"

    def interval(self, row: Row) -> str:
        return interval_text(row, self.digits)

    def means(self, other: Metric | None = None) -> list[Cell]:
        """Each row's mean score, or its mean on an `other` metric.

        The best is bold, with all that print the same, unless it diverged.
        """
        key, write = (other.name, other.format) if other else ("test", self.figure)
        is_loss = not other.higher_is_better if other else self.lower_is_better
        stable = [row for row in self.rows if row.get(key) is not None and not row["diverged"]]
        best = (min if is_loss else max)((row[key] for row in stable), default=0.0)
        bold = {row["variant"] for row in stable if write(row[key]) == write(best)}
        return [
            Cell(
                MISSING if row.get(key) is None else write(row[key]),
                bold=row["variant"] in bold and len(self.rows) > 1,
                spread="" if other or row["sd"] is None else write(row["sd"]),
            )
            for row in self.rows
        ]


def summarise(run: Run, labels: Mapping[str, str]) -> Summary:
    """`labels` has the name to print for any of the run's variants."""
    trials, probes = run.trials_by_variant(), run.trials_by_variant(probes=True)
    suspects, weak, rows = suspect_trials(run), no_better_than_guess(run), []
    for name, variant in run.variants.items():
        own = trials[name] or probes[name]
        doubts = [_doubt(trial) for trial in own if trial.id in suspects]
        losses = [trial.status for trial in own if trial.status in ("diverged", "failed")]
        finished, ended = sum(bool(x.outcome) for x in own), sum(x.ended for x in own)
        rows.append(
            variant_row(run, name, trials[name])
            | {
                "label": labels.get(name, name),
                "tuned": chosen_text(variant) or None,
                "diverged": "diverged" in losses,
                "suspect": tally(doubts, finished),
                "lost": tally(losses, ended, "seed" if trials[name] else "tuning probe"),
                "weak": "no better than always guessing the commonest class" * (name in weak),
            }
        )
    labelled = with_labels(run, labels)
    return Summary(
        rows,
        labelled.reference,
        score=f"test {run.metric.title}",
        coverage=coverage_notes(labelled),
        unfinished="" if run.status == "finished" else run.status,
        lower_is_better=not run.metric.higher_is_better,
        digits=decimals(run.metric),
        metric=run.metric,
        context=[
            *pooling_notes(run),
            *guess_notes(run),
            *int8_notes(run.spec),
            *untrained_notes(run.spec, labelled.variants.values()),
        ],
        latency=latency_note(run.spec),
    )


def _doubt(trial: Trial) -> str:
    is_constant = trial.outcome and trial.outcome.only_class is not None
    return "predicted only one class" if is_constant else "collapsed in training"


def tally(causes: Iterable[str], total: int, noun: str = "seed") -> str:
    """Count what happened to a variant's trials, as in "1 of 3 seeds diverged"."""
    return listed([f"{n} of {counted(total, noun)} {why}" for why, n in Counter(causes).items()])


def caveats(row: Row) -> str | None:
    return "; ".join(row[key] for key in _CAVEATS if row.get(key)) or None


def caveat_marks(row: Row) -> str:
    return "".join(mark for key, (mark, _) in _CAVEATS.items() if row.get(key))


def footnotes(rows: list[tuple[str, Row]]) -> list[str]:
    """Explain the marks of these rows, each of which comes with what to call it."""
    return [
        f"{mark} {opening}: {'; '.join(found)}."
        for key, (mark, opening) in _CAVEATS.items()
        if (found := [f"{name}, {row[key]}" for name, row in rows if row.get(key)])
    ]


def bold_note(rows: Iterable[Row]) -> str:
    among = " of the variants that never diverged" * any(row["diverged"] for row in rows)
    return f"Bold is the best mean{among}."
