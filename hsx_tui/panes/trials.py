"""Every trial, and the curves of the one under the cursor."""

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text
from textual.app import ComposeResult

from engine.base.text import duration
from engine.records.collapses import warning_about
from engine.records.folds import fold_count, fold_text
from engine.records.run import Run, Trial
from engine.results.curves import EMPTY, Curve, Quantity
from hsx_tui.panes.curves import CurvesPane, TrialGroup
from hsx_tui.views.curves import Series, series_colour
from hsx_tui.views.listing import name_order, status_order
from hsx_tui.views.meters import progress_bar
from hsx_tui.views.standing import probe_values
from hsx_tui.views.text import plain, status_text
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import RowsColumn, room_left

MOST_NUMBERED_FOLDS = 9


class TrialsPane(CurvesPane):
    HELP = (
        "A trial trains one network with one seed. A probe tries one recipe for tuning, on "
        "validation data only. The charts show the trial under the cursor."
    )
    FOLDS_DRAWN = "each fold"
    DEFAULT_CSS = """
    TrialsPane Rows { max-height: 50%; }
    TrialsPane #cause { height: auto; max-height: 3; padding: 0 1; }
    """

    def __init__(self, run: Run) -> None:
        super().__init__([run])
        self._run = run
        self._cause = Drawing(self._draw_cause, id="cause")

    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield self._cause

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return parameters not in (("each",), ("alone",))

    def groups(self) -> list[TrialGroup]:
        """Make a group of each trial. A search's newest come first, since those are running."""
        trials = list(self._run.trials.values())
        groups = [TrialGroup(0, trial.id, [trial], self._run) for trial in trials]
        return groups[::-1] if self._run.spec.kind == "search" else groups

    def drawn_groups(self) -> Sequence[TrialGroup]:
        return [self.rows.current] if self.rows.current else []

    def mean(self, group: TrialGroup, metric: Quantity) -> Curve:
        """A running trial's figures are those of the latest fold that has any."""
        [trial] = group.trials
        if trial.status != "running" or fold_count(self._run) == 1:
            return super().mean(group, metric)
        return next((x for x in reversed(self.fold_curves(trial, metric)) if len(x.at)), EMPTY)

    def series(self, metric: Quantity) -> list[Series]:
        """Each fold has a line of its own, under its number."""
        if self.rows.current is None or fold_count(self._run) == 1:
            return super().series(metric)
        curves = self.fold_curves(self.rows.current.trials[0], metric)
        is_numbered = len(curves) <= MOST_NUMBERED_FOLDS
        return [
            Series(str(fold + 1) * is_numbered, series_colour(fold), [curve])
            for fold, curve in enumerate(curves)
        ]

    def update(self) -> None:
        super().update()
        self._cause.redraw()

    def on_rows_moved(self) -> None:
        self._cause.redraw()

    def columns(self, width: int) -> list[RowsColumn[TrialGroup]]:
        [test] = self.figure_columns("test")
        columns: list[RowsColumn[TrialGroup]] = [
            RowsColumn(
                "status",
                10 + 2 * (fold_count(self._run) > MOST_NUMBERED_FOLDS),
                _status,
                key=lambda x: status_order(x.trials[0].status),
            ),
            RowsColumn("epochs", 7, _epochs, right=True, key=_epochs_ended, descending=True),
            *self.readings(),
            replace(test, cell=_test, key=_test_score),
        ]
        if width >= 96:
            columns.append(RowsColumn("time", 7, _time, right=True, key=_seconds))
        if width >= 120:
            columns.insert(1, RowsColumn("", 16, _bar))
            columns.append(RowsColumn("device", 14, _device, key=lambda x: _device(x) or None))
        room = min(48, room_left(width, columns))
        return [RowsColumn("trial", room, _name, key=_name_order), *columns]

    def _draw_cause(self, width: int, height: int) -> Text:
        if self.rows.current is None:
            return Text()
        [trial] = self.rows.current.trials
        return Text("\n").join(filter(None, [_cause(self._run, trial), _folds(self._run, trial)]))


def _cause(run: Run, trial: Trial) -> Text:
    if warning := warning_about(trial, run):
        return plain(warning, "yellow")
    if trial.reused_from:
        return plain(f"Taken from run {trial.reused_from}, which had the same trial.", "dim")
    return plain(trial.error or "", "dim" if trial.status == "too slow" else "red")


def _folds(run: Run, trial: Trial) -> Text:
    """Each fold's test score, or its validation score if the trial sees no test data."""
    if not (trial.outcome and trial.outcome.folds):
        return Text()
    is_tested = bool(trial.outcome.test)
    line = Text.assemble((f"{'Test' if is_tested else 'Validation'} by fold:", "dim"))
    for number, fold in enumerate(trial.outcome.folds):
        score = (fold.test if is_tested else fold.val).get(run.metric.name)
        line.append(f"  {number + 1}:", "dim").append(run.metric.text(score))
        line.append("★" * (is_tested and number == trial.outcome.kept_fold), "yellow")
    return line.append("  (★ its network is kept)" * is_tested, "dim")


def _name(group: TrialGroup) -> Text:
    trial = group.trials[0]
    if group.run.spec.kind == "search":
        return plain(trial.id)
    which = (
        f"probe {probe_values(group.run, trial)}" if trial.role == "probe" else f"seed {trial.seed}"
    )
    return Text.assemble(plain(trial.variant), plain(f" {which}", "dim"))


def _name_order(group: TrialGroup) -> object:
    return name_order(group.trials[0].variant), group.trials[0].seed


def _status(group: TrialGroup) -> Text:
    [trial] = group.trials
    if trial.variant in group.run.variants and warning_about(trial, group.run):
        return plain("! suspect", "yellow")
    if trial.status == "running" and (fold := fold_text(trial)):
        return plain(f"● {fold}", "cyan")
    return plain("↺ reused", "green") if trial.reused_from else status_text(trial.status)


def _epochs_ended(group: TrialGroup) -> int:
    return len(group.trials[0].epochs)


def _epochs(group: TrialGroup) -> str:
    return f"{_epochs_ended(group)}/{group.trials[0].planned_epochs}"


def _bar(group: TrialGroup) -> Text:
    trial = group.trials[0]
    share = trial.epochs_done / max(1, trial.planned_epochs)
    return Text() if trial.ended else progress_bar(share, 16)


def _test_score(group: TrialGroup) -> float | None:
    outcome = group.trials[0].outcome
    return outcome.test.get(group.run.metric.name) if outcome else None


def _test(group: TrialGroup) -> str:
    return group.run.metric.text(_test_score(group))


def _seconds(group: TrialGroup) -> float | None:
    return sum(epoch.seconds for epoch in group.trials[0].epochs) or None


def _time(group: TrialGroup) -> str:
    return duration(_seconds(group))


def _device(group: TrialGroup) -> str:
    return f"{group.trials[0].device or ''} {group.trials[0].precision or ''}".strip()
