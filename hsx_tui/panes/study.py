"""A study at a glance: the curves, and each variant's difference from the reference."""

from collections.abc import Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult

from engine.experiments.study.conclusion import conclusion, headline
from engine.records.run import Run, Trial
from engine.results.forest import Span
from engine.results.tables import Row
from engine.store.folder import RunFolder
from hsx_tui.dialogs.export import NETWORK_FORMATS, export
from hsx_tui.keys import bind
from hsx_tui.panes.curves import CurvesPane, TrialGroup, name_column
from hsx_tui.panes.forest_columns import forest_column
from hsx_tui.tasks import task
from hsx_tui.views.forest import Forest
from hsx_tui.views.standing import chosen_values, gets_seeds, standing, standing_line, yardsticks
from hsx_tui.views.text import plain
from hsx_tui.widgets.bars import spread
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import RowsColumn, room_left

WIDEST_TUNED_VALUES = 24
LEAST_CHART_HEIGHT = 9
SHORT_PANE = 30
"""A pane with fewer lines leaves out the caption of the axis, and has less of the conclusion."""
RULER_LINES = 2


class StudyPane(CurvesPane):
    HELP = (
        "Curves are means over the seeds that have got that far. Each bar is a variant's "
        "difference from the reference in test score, with a 95% interval that holds for all "
        "variants at once: ▲ better, ▼ worse, ◆ equivalent, as it lies within the margin ┊, "
        "○ inconclusive, ✗ unstable, as it diverged. • is one seed's difference, and an arrow "
        "says that more lies beyond the scale. + marks a variant that is still getting seeds. "
        "The dotted band is ±1 standard deviation over the seeds of the variant under the cursor. "
        "The Result tab has the tuning table and every note."
    )
    DEFAULT_CSS = "StudyPane #verdict { height: auto; padding: 0 1; }"
    BINDINGS = [bind("x", "export_variant", "Export this variant's network")]

    def __init__(self, folder: RunFolder, run: Run) -> None:
        super().__init__([run])
        self._folder, self._run = folder, run
        self._axis: list[Text] = []
        self._span: Span | None = None
        self._probes: dict[str, list[Trial]] = {}
        self._verdict = Drawing(self._draw_verdict, id="verdict")

    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield self._verdict

    def on_resize(self) -> None:
        """The table scrolls rather than squeeze the charts."""
        height = self.size.height
        beneath = self._axis_lines + 1 + self._conclusion_lines
        room = min(height * 2 // 5, height - LEAST_CHART_HEIGHT - beneath)
        self.rows.styles.max_height = max(3, room)
        self._verdict.redraw()

    @property
    def _axis_lines(self) -> int:
        return RULER_LINES + (self.size.height >= SHORT_PANE)

    @property
    def _conclusion_lines(self) -> int:
        return 2 if self.size.height < SHORT_PANE else 4

    def groups(self) -> list[TrialGroup]:
        self._probes = self._run.trials_by_variant(probes=True)
        variants = self._run.trials_by_variant().items()
        return [TrialGroup(n, name, trials, self._run) for n, (name, trials) in enumerate(variants)]

    def drawn_groups(self) -> Sequence[TrialGroup]:
        """Until a seed has a curve, the charts have the probes of the variant under the cursor."""
        current = self.rows.current
        has_curves = any(trial.losses for group in self.rows.items for trial in group.trials)
        if has_curves or not (current and self._probes[current.name]):
            return super().drawn_groups()
        return [replace(current, name=x.id, trials=[x]) for x in self._probes[current.name]]

    def on_rows_moved(self) -> None:
        self._verdict.redraw()

    def columns(self, width: int) -> list[RowsColumn[TrialGroup]]:
        """Choose the columns. A narrow table shows the curves' values or the test's, not both."""
        run, groups = self._run, self.rows.items
        rows = [group.figures for group in groups]
        tested, compared = (any(row[key] is not None for row in rows) for key in ("test", "delta"))
        roomy = width >= 110 or not compared
        columns = [name_column("variant", groups, width // 3 - 4), self._seeds_column()]
        if roomy or self.cursor is not None:
            columns += self.readings()
        if tested and (roomy or self.cursor is None):
            columns += self.figure_columns("test", *["delta"] * compared)
        if compared and width >= 140:
            columns += self.figure_columns("interval")
        chosen = {name: chosen_values(variant) for name, variant in run.variants.items()}
        if any(chosen.values()) and width >= (150 if compared else 110):
            room = min(WIDEST_TUNED_VALUES, max(text.cell_len for text in chosen.values()))
            columns.append(RowsColumn("tuned", room, lambda group: chosen[group.name]))
        forest = Forest.of(run, rows, self._span)
        if any(row["low"] is not None for row in rows):
            self._span = forest.span
        room = room_left(width, columns)
        column, self._axis = forest_column(forest, room, width, _figures, self._standing)
        self._verdict.redraw()
        return [*columns, column]

    def _seeds_column(self) -> RowsColumn[TrialGroup]:
        [column] = self.figure_columns("seeds")

        def marked(group: TrialGroup) -> Text:
            is_growing = gets_seeds(self._run, self._run.variants[group.name], group.trials)
            return Text.assemble(("+" * is_growing, "cyan"), column.cell(group))

        return replace(column, cell=marked, width=column.width + self._run.live)

    def _standing(self, group: TrialGroup) -> Text:
        run = self._run
        return standing(run, run.variants[group.name], group.trials, self._probes[group.name])

    def _draw_verdict(self, width: int, height: int) -> RenderableType:
        run, current = self._run, self.rows.current
        if run.error:
            return plain(run.error, "red")
        waiting = not any(trial.ended for trial in run.trials.values())
        words = plain(run.progress.activity, "dim") if waiting else self._conclusion(width)
        about = Text()
        if current:
            variant, probes = run.variants[current.name], self._probes[current.name]
            about = standing_line(run, variant, current.trials, probes)
        facts = yardsticks(run)
        while facts and about.cell_len + 2 + cell_len(" · ".join(facts)) > width:
            facts.pop()
        if facts:
            about = spread(about, plain(" · ".join(facts), "dim"), width)
        return Group(*self._axis[: self._axis_lines], about, words)

    def _conclusion(self, width: int) -> Text:
        """The whole sentence if it fits, and else the run's headline."""
        whole = plain(conclusion(self._run), "bold")
        if len(whole.wrap(self.app.console, width)) <= self._conclusion_lines:
            return whole
        brief = plain("So far: " * self._run.live + headline(self._run), "bold")
        brief.append(" (more in Result)", "not bold dim")
        lines = brief.wrap(self.app.console, width)
        return Text("\n").join(lines[: self._conclusion_lines])

    @task
    async def action_export_variant(self) -> None:
        if self.rows.current:
            await export(self.app, self._folder, NETWORK_FORMATS, variant=self.rows.current.name)


def _figures(group: TrialGroup) -> Row:
    return group.figures
