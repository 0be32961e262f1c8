"""A run's scores beside those of always guessing the commonest class."""

from engine.base.text import counted, listed
from engine.records.metrics import ACCURACY
from engine.records.run import Run
from engine.records.score_text import score_text

ROUNDING = 1e-9
"""A mean over seeds that all equal the guess may still differ from it by this much."""
MOST_NAMES = 3


def guess_score(run: Run) -> float | None:
    """The guess's test score on the run's metric. Runs of earlier releases have none."""
    return run.data.guess.test.get(run.metric.name) if run.data and run.data.guess else None


def guess_text(run: Run) -> str:
    assert run.data and run.data.guess
    return f"always guessing '{run.data.classes[run.data.guess.label]}'"


def no_better_than_guess(run: Run) -> list[str]:
    """The names of the variants, or finalists, whose mean test score does not beat the guess."""
    if (guess := guess_score(run)) is None:
        return []
    scores = {name: x.comparison.score for name, x in run.variants.items() if not x.untrained}
    leads = {name: run.metric.sign * (x - guess) for name, x in scores.items() if x is not None}
    return [name for name, lead in leads.items() if lead <= ROUNDING]


def guess_notes(run: Run) -> list[str]:
    """A sentence on what the guess scores, on the run's metric and on accuracy."""
    if not (run.data and run.data.guess) or guess_score(run) is None:
        return []
    guess, metrics = run.data.guess, dict.fromkeys([run.metric, ACCURACY])
    scores = listed([f"{score_text(x, guess.test[x.name])} test {x.label}" for x in metrics])
    name = run.data.classes[guess.label]
    shares = " Its probabilities are the classes' shares in training."
    return [
        f"Always guessing the commonest class ({name}) scores {scores}."
        + shares * run.metric.needs_probabilities
    ]


def guess_warning(run: Run) -> str:
    """A clause that names those that do not beat the guess. It is empty if all do."""
    if not (names := no_better_than_guess(run)):
        return ""
    who = listed(names) if len(names) <= MOST_NAMES else counted(len(names), "variant")
    guess = f"{guess_text(run)} ({score_text(run.metric, guess_score(run))})"
    return f"{who} {'does' if len(names) == 1 else 'do'} no better than {guess}"
