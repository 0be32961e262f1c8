"""Each fold's own test score. These only report: a seed's score is that of all folds together."""

from statistics import fmean, median

from engine.records.folds import fold_count
from engine.records.run import Run, Trial
from engine.records.score_text import unit_suffix
from engine.results.tables import Column, Row, Table

MOST_COLUMNS = 7
"""With more folds than this, the table has only the worst, the median and the best."""


def pooling_notes(run: Run) -> list[str]:
    folds = fold_count(run)
    return [f"A seed pools the predictions of {folds} folds."] * (folds > 1)


def folds_table(run: Run) -> Table | None:
    metric, folds, trials = run.metric, fold_count(run), run.trials_by_variant()
    means = {name: own for name in run.variants if (own := _means(run, trials[name]))}
    if not means:
        return None
    rows: list[Row] = []
    for name, own in means.items():
        worst, *_, best = sorted([*own, *own], key=lambda fold: metric.sign * own[fold])
        ends = {k: f"{metric.format(own[x])} ({x})" for k, x in (("worst", worst), ("best", best))}
        rows.append({"variant": name, **own, **ends, "median": median(own.values())})
    columns = [Column(f"fold {n}", f"fold {n}", metric.format) for n in range(1, folds + 1)]
    if folds > MOST_COLUMNS:
        middle = Column("median", "median", metric.format)
        columns = [Column("worst", "worst", str), middle, Column("best", "best", str)]
    title = f"Test {metric.label} by fold, as means over seeds{unit_suffix(metric, ', ')}"
    return Table([Column("variant", "variant"), *columns], rows, title)


def _means(run: Run, trials: list[Trial]) -> dict[str, float]:
    """A fold is left out if its labels leave the metric undefined, as one class leaves AUC."""
    scores: dict[str, list[float]] = {}
    for outcome in filter(None, (trial.outcome for trial in trials)):
        for number, fold in enumerate(outcome.folds, start=1):
            if run.metric.name in fold.test:
                scores.setdefault(f"fold {number}", []).append(fold.test[run.metric.name])
    return {name: fmean(own) for name, own in scores.items()}
