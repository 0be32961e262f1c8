"""A study at a glance: the curves, and each variant's difference from the baseline."""

from rich.cells import cell_len
from rich.console import Group as Stack
from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult

from engine.experiments.study.conclusion import conclusion
from engine.records.run import BASELINE, Comparison, Run
from engine.store.folder import RunFolder
from hsx_tui.keys import bind
from hsx_tui.panes.curves import CurvesPane, Group, name_column
from hsx_tui.screens.run_actions import NETWORK_FORMATS, export
from hsx_tui.tasks import task
from hsx_tui.views.forest import Forest
from hsx_tui.views.study import interval_text
from hsx_tui.views.text import number, plain
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import GAP, Column, room_left

AXIS_LINES = 3


class StudyPane(CurvesPane):
    HELP = (
        "Curves are means over the seeds that have got that far. Each bar is a variant's "
        "difference from the baseline in test accuracy, with a 95% interval that holds for all "
        "variants at once: ▲ better, ▼ worse, ○ within seed noise, ✗ unstable, as it diverged."
    )
    DEFAULT_CSS = "StudyPane #verdict { height: auto; padding: 0 1; }"
    BINDINGS = [bind("x", "export_variant", "Export this variant's network")]

    def __init__(self, folder: RunFolder, run: Run) -> None:
        super().__init__([run])
        self._folder, self._run = folder, run
        self._axis: list[Text] = []
        self._verdict = Drawing(self._draw_verdict, id="verdict")

    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield self._verdict

    def groups(self) -> list[Group]:
        variants = self._run.trials_by_variant().items()
        return [Group(n, name, trials, self._run) for n, (name, trials) in enumerate(variants)]

    def columns(self, width: int) -> list[Column[Group]]:
        """A narrow table has room for the curves' values or for the test's, not for both."""
        tested = any(each.comparison.accuracy is not None for each in self._run.variants.values())
        compared = any(each.comparison.delta is not None for each in self._run.variants.values())
        roomy = width >= 110 or not compared
        columns = [name_column("variant", self.rows.items, width // 3 - 4), seeds_column()]
        if roomy or self.cursor is not None:
            columns += self.readings()
        if tested and (roomy or self.cursor is None):
            columns += score_columns(compared=compared)
        if compared and width >= 140:
            columns.append(interval_column())
        self._axis = []
        if compared:
            columns.append(self._forest(room_left(width, columns), width))
        self._verdict.redraw()
        return columns

    def _forest(self, room: int, width: int) -> Column[Group]:
        """The plot's lines become a column, and its axis goes beneath the table."""
        shown = [each for each in self._run.variants.values() if each.comparison.delta is not None]
        forest = Forest([each.model_copy(update={"name": ""}) for each in shown])
        options = self.app.console_options.update_width(room + GAP)
        lines = [
            Text.assemble(*((part.text, part.style or "") for part in line))[GAP:]
            for line in self.app.console.render_lines(forest, options, pad=False)
        ]
        bars = {each.name: line for each, line in zip(shown, lines, strict=False)}
        self._axis = [Text(" " * (width - room)) + line for line in lines[-AXIS_LINES:] if line]
        return Column("from the baseline, 95%", room, lambda group: bars.get(group.name, ""))

    def _draw_verdict(self, width: int, height: int) -> RenderableType:
        run = self._run
        if run.error:
            return plain(run.error, "red")
        waiting = not any(trial.ended for trial in run.trials.values())
        words = plain(run.progress.activity, "dim") if waiting else plain(conclusion(run), "bold")
        return Stack(*(self._axis or [Text()]), words)

    @task
    async def action_export_variant(self) -> None:
        if self.rows.current:
            await export(self.app, self._folder, NETWORK_FORMATS, variant=self.rows.current.name)


def comparison_of(group: Group) -> Comparison:
    variant = group.run.variants.get(group.trials[0].variant if group.trials else BASELINE)
    return variant.comparison if variant else Comparison()


def seeds_column() -> Column[Group]:
    def seeds(group: Group) -> str:
        finished = sum(trial.status == "finished" for trial in group.trials)
        return str(finished) if finished == len(group.trials) else f"{finished}/{len(group.trials)}"

    return Column("seeds", cell_len("seeds"), seeds, right=True)


def score_columns(*, compared: bool) -> list[Column[Group]]:
    def delta(group: Group) -> str:
        found = comparison_of(group).delta
        return "" if found is None else f"{found:+.2f}"

    accuracy: Column[Group] = Column(
        "test %", 6, lambda group: number(comparison_of(group).accuracy), right=True
    )
    return [accuracy, Column("Δ", 6, delta, right=True)] if compared else [accuracy]


def interval_column() -> Column[Group]:
    return Column("95% interval", 18, lambda group: interval_text(comparison_of(group)), right=True)
