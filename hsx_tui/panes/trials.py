"""Every trial, and the curves of the one under the cursor."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult

from engine.base.text import duration, number
from engine.records.collapses import warning_about
from engine.records.run import Run
from hsx_tui.panes.curves import CurvesPane, TrialGroup
from hsx_tui.views.listing import name_order, status_order
from hsx_tui.views.meters import progress_bar
from hsx_tui.views.standing import probe_values
from hsx_tui.views.text import plain, status_text
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import RowsColumn, room_left


class TrialsPane(CurvesPane):
    HELP = (
        "A trial trains one network with one seed. A probe tries one recipe for tuning, on "
        "validation data only. The charts show the trial under the cursor."
    )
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

    def update(self) -> None:
        super().update()
        self._cause.redraw()

    def on_rows_moved(self) -> None:
        self._cause.redraw()

    def columns(self, width: int) -> list[RowsColumn[TrialGroup]]:
        columns: list[RowsColumn[TrialGroup]] = [
            RowsColumn("status", 10, _status, key=lambda x: status_order(x.trials[0].status)),
            RowsColumn("epochs", 7, _epochs, right=True, key=_epochs_ended, descending=True),
            *self.readings(),
            RowsColumn("test %", 6, _test, right=True, key=_test_score, descending=True),
        ]
        if width >= 96:
            columns.append(RowsColumn("time", 7, _time, right=True, key=_seconds))
        if width >= 120:
            columns.insert(1, RowsColumn("", 16, _bar))
            columns.append(RowsColumn("device", 14, _device, key=lambda x: _device(x) or None))
        room = min(48, room_left(width, columns))
        return [RowsColumn("trial", room, _name, key=_name_order), *columns]

    def _draw_cause(self, width: int, height: int) -> Text:
        current = self.rows.current
        trial = current.trials[0] if current else None
        if trial and (warning := warning_about(trial, self._run)):
            return plain(warning, "yellow")
        if trial and trial.reused_from:
            return plain(f"Taken from run {trial.reused_from}, which had the same trial.", "dim")
        return plain((trial and trial.error) or "", "red")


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
    return number(_test_score(group))


def _seconds(group: TrialGroup) -> float | None:
    return sum(epoch.seconds for epoch in group.trials[0].epochs) or None


def _time(group: TrialGroup) -> str:
    return duration(_seconds(group))


def _device(group: TrialGroup) -> str:
    return f"{group.trials[0].device or ''} {group.trials[0].precision or ''}".strip()
