"""Loss and accuracy over epochs, above a table of what is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from engine.base.text import MISSING
from engine.records.events import Event, Progressed, TrialStarted
from engine.records.run import Run, Trial
from engine.records.selection import mean_scores
from engine.results.curves import Curve, CurveCache, Quantity, mean_curve
from engine.results.study import variant_row
from engine.results.tables import Row
from hsx_tui.keys import bind
from hsx_tui.panes.pane import Pane
from hsx_tui.views.curves import Series, curves_plot, series_colour, series_letter
from hsx_tui.views.plot import MARGIN, Axis
from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import Rows, RowsColumn
from hsx_tui.zoom import ZOOM_BINDINGS, Zoom

SMOOTHINGS = (0.04, 0.1, 0.25, 0.0)
"""The smoothing windows, as shares of a loss curve's length. Accuracy is never smoothed."""
TITLES = {"loss": "Training loss", "val_loss": "Validation loss", "val_score": "Validation %"}
MOST_CURVES = 200
STEPS_ACROSS = 40


@dataclass(frozen=True)
class TrialGroup:
    """The trials that one row of the table stands for."""

    number: int
    name: str
    trials: list[Trial]
    run: Run

    @cached_property
    def figures(self) -> Row:
        """The group's row of the study's table."""
        return variant_row(
            self.run, self.trials[0].variant if self.trials else self.name, self.trials
        )

    @property
    def label(self) -> Text:
        key = (f"{series_letter(self.number)} ", f"bold {series_colour(self.number)}")
        return Text.assemble(key, plain(self.name))


class CurvesPane(Pane):
    IGNORES = (Progressed,)
    DEFAULT_CSS = """
    CurvesPane > Horizontal { height: 1fr; }
    CurvesPane Rows { height: auto; max-height: 40%; }
    """
    BINDINGS = [
        *ZOOM_BINDINGS,
        bind("l", "switch('log')", "Log or linear scales, of loss and of error", "l log"),
        bind("w", "smooth", "Smooth the loss more, then not at all", "w smooth"),
        bind("m", "switch('each')", "Each seed, or their mean", "m seeds"),
        bind("space", "switch('alone')", "Only this row and the first, or all", "space isolate"),
        bind("v", "switch('validation')", "Validation or training loss", "v val loss"),
    ]

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__()
        self.runs = runs
        self.zoom, self.options = Zoom(), set[str]()
        self.rows: Rows[TrialGroup] = Rows(self.columns, lambda group: (group.run.id, group.name))
        self._smoothing = SMOOTHINGS[0]
        self._cache = CurveCache()
        self._prepared: dict[tuple[str, str, Quantity, bool], tuple[object, list[Curve]]] = {}
        self._charts = [
            Drawing(partial(self._chart, loss), clicked=self._point) for loss in (True, False)
        ]

    def groups(self) -> list[TrialGroup]:
        raise NotImplementedError

    def columns(self, width: int) -> list[RowsColumn[TrialGroup]]:
        raise NotImplementedError

    def drawn_groups(self) -> Sequence[TrialGroup]:
        """List the groups to draw. The one under the cursor is last, so that it lies on top."""
        groups, current = self.rows.items, self.rows.current
        others = groups[:1] if "alone" in self.options else groups
        return [*(group for group in others if group is not current), current] if current else []

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._charts)
        yield self.rows

    def apply_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, TrialStarted):
                self._prepared.clear()
                for run in self.runs:
                    if event.trial in run.trials:
                        self._cache.forget(run.trials[event.trial])
        super().apply_events(events)

    def update(self) -> None:
        self.rows.show(self.groups())
        self._redraw_charts()

    def _redraw_charts(self) -> None:
        for chart in self._charts:
            chart.redraw()

    def on_rows_moved(self) -> None:
        self._redraw_charts()

    @property
    def epochs(self) -> int:
        groups = self.drawn_groups()
        return max((trial.planned_epochs for each in groups for trial in each.trials), default=1)

    @property
    def cursor(self) -> float | None:
        """The cursor's position in epochs."""
        return None if self.zoom.cursor is None else self.zoom.cursor * self.epochs

    @property
    def loss(self) -> Quantity:
        return "val_loss" if "validation" in self.options else "loss"

    def readings(self) -> list[RowsColumn[TrialGroup]]:
        """Make the columns of each row's mean at the cursor, or else its latest mean.

        A row that has ended shows the validation score by which it is chosen: its best epochs'.
        """
        cursor = self.cursor

        def reading(metric: Quantity, form: str, group: TrialGroup) -> str:
            [mean] = self._curves(group, metric, each=False)
            value = mean.value_at(cursor)
            is_training = any(trial.status == "running" for trial in group.trials)
            if metric == "val_score" and cursor is None and not is_training:
                value = mean_scores(group.trials, "val").get(group.run.metric.name, value)
            return MISSING if value is None else format(value, form)

        loss = "loss" if self.loss == "loss" else "val loss"
        return [
            RowsColumn(loss, 8, partial(reading, self.loss, "#.3g"), right=True),
            RowsColumn("val %", 6, partial(reading, "val_score", ".2f"), right=True),
        ]

    def _curves(self, group: TrialGroup, metric: Quantity, *, each: bool) -> list[Curve]:
        """Return a group's smoothed curves, cached until its trials change."""
        state = [(id(t), t.status, len(t.losses), len(t.epochs)) for t in group.trials]
        key, stamp = (group.run.id, group.name, metric, each), (state, self._smoothing)
        if key not in self._prepared or self._prepared[key][0] != stamp:
            sound = [trial for trial in group.trials if trial.status != "diverged"]
            trials = group.trials if each or not sound else sound
            curves = [self._cache.curve(trial, metric) for trial in trials]
            curves = curves if each else [mean_curve(curves)]
            share = 0.0 if metric == "val_score" else self._smoothing
            self._prepared[key] = stamp, [curve.smoothed(share) for curve in curves]
        return self._prepared[key][1]

    def _chart(self, loss: bool, width: int, height: int) -> RenderableType:
        metric = self.loss if loss else "val_score"
        each, log = "each" in self.options, "log" in self.options
        groups = self.drawn_groups()[-MOST_CURVES:]
        series = [
            Series(
                series_letter(group.number) if len(groups) > 1 else "",
                series_colour(group.number),
                self._curves(group, metric, each=each)[: MOST_CURVES // len(groups)],
            )
            for group in groups
        ]
        epochs, cursor = self.epochs, self.cursor
        x = Axis(self.zoom.start * epochs, self.zoom.stop * epochs)
        title = Text.assemble((TITLES[metric], "bold"), (self._remarks(width, loss=loss), "dim"))
        plot = curves_plot(title, series, x, (width, height), log=log, loss=loss)
        if cursor is not None:
            plot.rule(cursor)
        return plot

    def _remarks(self, width: int, *, loss: bool) -> str:
        if loss:
            smoothing = f"smoothed {self._smoothing:.0%}" * bool(self._smoothing)
            remarks = ["log" * ("log" in self.options), smoothing]
        else:
            seeds = max((len(group.trials) for group in self.drawn_groups()), default=0)
            remarks = ["each seed" if "each" in self.options else "mean of seeds"] * (seeds > 1)
            if self.cursor is not None:
                return f" at epoch {self.cursor:.4g}"
        return " " + ", ".join(filter(None, ["by epoch" * (width > 45 or not loss), *remarks]))

    def _point(self, x: int, y: int) -> None:
        self.zoom.point((x + 0.5 - MARGIN) / max(1, self._charts[0].size.width - MARGIN - 1))
        self.update()

    def action_step(self, steps: int) -> None:
        self.zoom.step(steps / STEPS_ACROSS)
        self.update()

    def action_zoom(self, factor: float) -> None:
        self.zoom.magnify(factor)
        self.update()

    def action_unzoom(self) -> None:
        self.zoom = Zoom()
        self.update()

    def action_switch(self, option: str) -> None:
        self.options ^= {option}
        self.update()

    def action_smooth(self) -> None:
        self._smoothing = SMOOTHINGS[(SMOOTHINGS.index(self._smoothing) + 1) % len(SMOOTHINGS)]
        self.update()


def name_column(title: str, groups: Sequence[TrialGroup], widest: int) -> RowsColumn[TrialGroup]:
    longest = max((group.label.cell_len for group in groups), default=0)
    return RowsColumn(title, min(max(longest, len(title)), widest), lambda group: group.label)
