"""The loss and the score over epochs, above a table of what is drawn."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar, cast

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from engine.base.text import number
from engine.records.events import Event, Progressed, TrialStarted
from engine.records.folds import fold_count, fold_lengths
from engine.records.metrics import ACCURACY, Metric
from engine.records.run import Run, Trial
from engine.records.score_text import (
    unit_suffix,
)
from engine.records.selection import mean_scores
from engine.results.curves import (
    SMOOTHING,
    Band,
    Curve,
    CurveCache,
    Quantity,
    mean_curve,
    reference_variant,
    seed_band,
)
from engine.results.study import variant_row
from engine.results.tables import Row
from hsx_tui.keys import bind
from hsx_tui.panes.forest_columns import figure_columns
from hsx_tui.panes.pane import Pane
from hsx_tui.views.curves import (
    BACKGROUND_COLOUR,
    REFERENCE_COLOUR,
    Series,
    curves_plot,
    series_colour,
    series_letter,
)
from hsx_tui.views.listing import name_order
from hsx_tui.views.plot import MARGIN, Axis, Plot
from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import Rows, RowsColumn
from hsx_tui.zoom import ZOOM_BINDINGS, Zoom

SMOOTHINGS = (SMOOTHING, 0.1, 0.25, 0.0)
"""The smoothing windows, as shares of a loss curve's length. A score is never smoothed."""
TITLES = {"loss": "Training loss", "val_loss": "Validation loss"}
MOST_CURVES = 200
MOST_COLOURED = 5
"""Among more rows, only the reference and the one under the cursor keep their colours."""
STEPS_ACROSS = 40
Prepared = TypeVar("Prepared")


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
    def has_diverged(self) -> bool:
        """Whether all of its trials did."""
        return bool(self.trials) and all(trial.status == "diverged" for trial in self.trials)

    @property
    def stable_trials(self) -> list[Trial]:
        """The trials that make up the mean: those that did not diverge, unless all did."""
        return [trial for trial in self.trials if trial.status != "diverged"] or self.trials

    def colour(self, reference: "TrialGroup | None") -> str:
        return REFERENCE_COLOUR if self is reference else series_colour(self.number)

    def label(self, reference: "TrialGroup | None") -> Text:
        key = (f"{series_letter(self.number)} ", f"bold {self.colour(reference)}")
        return Text.assemble(key, plain(self.name))


def reference_group(groups: Sequence[TrialGroup]) -> TrialGroup | None:
    """Find the reference variant's group; among several runs, that of the first run."""
    found = (x for x in groups if x.trials and x.trials[0].variant == reference_variant(x.run))
    return min(found, key=lambda group: group.number, default=None) if len(groups) > 1 else None


class CurvesPane(Pane):
    IGNORES = (Progressed,)
    FOLDS_DRAWN = "folds averaged"
    DEFAULT_CSS = """
    CurvesPane > Horizontal { height: 1fr; }
    CurvesPane Rows { height: auto; max-height: 40%; }
    """
    BINDINGS = [
        *ZOOM_BINDINGS,
        bind("l", "switch('log')", "Log or linear scales, of loss and of error", "l log"),
        bind("w", "smooth", "Smooth the loss more, then not at all", "w smooth"),
        bind("m", "switch('each')", "Each seed, or their mean", "m seeds"),
        bind(
            "space", "switch('alone')", "Only this row and the reference, or all", "space isolate"
        ),
        bind("v", "switch('validation')", "Validation or training loss", "v val loss"),
    ]

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__()
        self.runs = runs
        self.zoom, self.options = Zoom(), set[str]()
        self.rows: Rows[TrialGroup] = Rows(self.columns, lambda group: (group.run.id, group.name))
        self._smoothing = SMOOTHINGS[0]
        self._cache = CurveCache()
        self._starts = Counter[str]()
        self._prepared: dict[tuple[str, str, Quantity, object], tuple[object, object]] = {}
        self._plots: dict[bool, Plot] = {}
        self._charts = [
            Drawing(partial(self._chart, loss), clicked=partial(self._point, loss))
            for loss in (True, False)
        ]

    def groups(self) -> list[TrialGroup]:
        raise NotImplementedError

    def columns(self, width: int) -> list[RowsColumn[TrialGroup]]:
        raise NotImplementedError

    def drawn_groups(self) -> Sequence[TrialGroup]:
        """List the groups to draw. The reference and the current one are last, and lie on top."""
        groups, current = self.rows.items, self.rows.current
        reference = reference_group(groups)
        front = [reference, current] if reference is not current else [current]
        others = [x for x in groups if x is not reference and x is not current]
        others.sort(key=lambda group: group.number)
        return [*([] if "alone" in self.options else others), *filter(None, front)]

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._charts)
        yield self.rows

    def apply_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, TrialStarted):
                self._starts[event.trial] += 1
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
        return max([1, *(max(fold_lengths(x)) for each in groups for x in each.trials)])

    @property
    def metrics(self) -> list[Metric]:
        return list(dict.fromkeys(run.metric for run in self.runs))

    def figure_columns(self, *keys: str) -> list[RowsColumn[TrialGroup]]:
        """These columns of the study's table."""
        return figure_columns(keys, lambda group: group.figures, self.metrics)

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
        If its trials were all lost, it has none.
        """
        cursor = self.cursor

        def reading(metric: Quantity, group: TrialGroup) -> float | None:
            if group.has_diverged and cursor is None:
                return None
            value = self.mean(group, metric).value_at(cursor)
            is_training = any(trial.status == "running" for trial in group.trials)
            if metric == "val_score" and cursor is None and not is_training:
                so_far = None if all(trial.ended for trial in group.trials) else value
                value = mean_scores(group.trials, "val").get(group.run.metric.name, so_far)
            return value

        loss, score = partial(reading, self.loss), partial(reading, "val_score")

        def loss_text(group: TrialGroup) -> Text | str:
            is_lost = group.has_diverged and loss(group) is None
            return Text("diverged", "red") if is_lost else number(loss(group), "#.3g")

        title = "loss" if self.loss == "loss" else "val loss"
        [val] = self.figure_columns("val")
        return [
            RowsColumn(title, 8, loss_text, right=True, key=loss),
            replace(val, cell=lambda group: group.run.metric.text(score(group)), key=score),
        ]

    def mean(self, group: TrialGroup, metric: Quantity) -> Curve:
        return self._prepare(group, group.stable_trials, metric, _smoothed_mean)

    def fold_curves(self, trial: Trial, metric: Quantity) -> list[Curve]:
        smoothing = 0.0 if metric == "val_score" else self._smoothing
        return _each_smoothed(self._cache.folds(trial, metric), smoothing)

    def _prepare(
        self,
        group: TrialGroup,
        trials: Sequence[Trial],
        metric: Quantity,
        make: Callable[[Sequence[Curve], float], Prepared],
    ) -> Prepared:
        """Call `make` with the trials' curves and the smoothing, unless neither has changed."""
        state = [(id(t), self._starts[t.id], len(t.losses), len(t.epochs)) for t in trials]
        smoothing = 0.0 if metric == "val_score" else self._smoothing
        key, stamp = (group.run.id, group.name, metric, make), (state, smoothing)
        if key not in self._prepared or self._prepared[key][0] != stamp:
            curves = [self._cache.curve(trial, metric) for trial in trials]
            self._prepared[key] = stamp, make(curves, smoothing)
        return cast(Prepared, self._prepared[key][1])

    def series(self, metric: Quantity) -> list[Series]:
        groups = self.drawn_groups()[-MOST_CURVES:]
        reference, current = reference_group(groups), self.rows.current
        series = []
        for group in groups:
            band: Band | None = None
            if "each" in self.options:
                trials = group.trials[: MOST_CURVES // len(groups)]
                curves = self._prepare(group, trials, metric, _each_smoothed)
                lost = [x for x, t in zip(curves, trials, strict=True) if t.status == "diverged"]
            else:
                curves = [self.mean(group, metric)]
                lost = curves * group.has_diverged
                if group is current and not lost:
                    band = self._prepare(group, group.stable_trials, metric, seed_band)
            if len(groups) <= MOST_COLOURED or group is reference or group is current:
                letter = series_letter(group.number) * (len(groups) > 1)
                series.append(Series(letter, group.colour(reference), curves, band, lost))
            else:
                series.append(Series("", BACKGROUND_COLOUR, curves, diverged=lost))
        return series

    def _chart(self, loss: bool, width: int, height: int) -> RenderableType:
        trials = [trial for group in self.drawn_groups() for trial in group.trials]
        if trials and not any(trial.planned_epochs for trial in trials):
            return Text(" With 0 epochs there are no curves." * loss, "dim")
        metric = self.loss if loss else "val_score"
        epochs, cursor, log = self.epochs, self.cursor, "log" in self.options
        x = Axis(self.zoom.start * epochs, self.zoom.stop * epochs)
        title = Text.assemble((TITLES.get(metric) or _score_title(self.metrics), "bold"))
        falls = loss or any(not each.higher_is_better for each in self.metrics)
        plot = curves_plot(title, self.series(metric), x, (width, height), log=log, loss=falls)
        title.append(self._remarks(width, loss=loss, log=plot.is_log), "dim")
        if cursor is not None:
            plot.rule(cursor)
        self._plots[loss] = plot
        return plot

    def _remarks(self, width: int, *, loss: bool, log: bool) -> str:
        has_folds = any(fold_count(run) > 1 for run in self.runs)
        # A longer title leaves no room to name the axis.
        is_plain = self.metrics == [ACCURACY] and not has_folds
        if loss:
            remarks = ["log" * log, f"smoothed {self._smoothing:.0%}" * bool(self._smoothing)]
        elif self.cursor is not None:
            return f" at epoch {self.cursor:.4g}"
        elif any(len(group.trials) > 1 for group in self.drawn_groups()):
            remarks = ["each seed" if "each" in self.options else "mean ±1 SD"]
        else:
            remarks = []
        if has_folds and not loss:
            remarks.append(self.FOLDS_DRAWN)
        by_epoch = "by epoch" * (width > 45 if loss else is_plain or width > 60)
        return " " + ", ".join(filter(None, [by_epoch, *remarks]))

    def _point(self, loss: bool, x: int, y: int) -> None:
        if loss not in self._plots:
            return
        plot, epochs = self._plots[loss], self.epochs
        start, stop = plot.x.share([self.zoom.start * epochs, self.zoom.stop * epochs]).tolist()
        self.zoom.point(((x + 0.5 - MARGIN) / plot.canvas.width - start) / (stop - start))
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


def _score_title(metrics: Sequence[Metric]) -> str:
    if metrics == [ACCURACY]:
        return "Validation %"
    return "Val " + ", ".join(metric.heading + unit_suffix(metric) for metric in metrics)


def _smoothed_mean(curves: Sequence[Curve], smoothing: float) -> Curve:
    return mean_curve(curves).smoothed(smoothing)


def _each_smoothed(curves: Sequence[Curve], smoothing: float) -> list[Curve]:
    return [curve.smoothed(smoothing) for curve in curves]


def name_column(title: str, groups: Sequence[TrialGroup], widest: int) -> RowsColumn[TrialGroup]:
    reference = reference_group(groups)
    longest = max((group.label(reference).cell_len for group in groups), default=0)
    return RowsColumn(
        title,
        min(max(longest, len(title)), widest),
        lambda group: group.label(reference),
        key=lambda group: name_order(group.name),
    )
