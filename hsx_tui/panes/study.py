"""A study at a glance: the curves, and each variant's difference from the baseline."""

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult

from engine.experiments.study.conclusion import conclusion
from engine.records.run import Run
from engine.results.study import STUDY_COLUMNS
from engine.store.folder import RunFolder
from hsx_tui.dialogs.export import NETWORK_FORMATS, export
from hsx_tui.keys import bind
from hsx_tui.panes.curves import CurvesPane, TrialGroup, name_column
from hsx_tui.tasks import task
from hsx_tui.views.forest import Forest
from hsx_tui.views.tables import cell
from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import RowsColumn, room_left

WIDTHS = {"seeds": 5, "test": 6, "delta": 6, "interval": 18}
SORT_KEYS = {"interval": "low"}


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

    def groups(self) -> list[TrialGroup]:
        variants = self._run.trials_by_variant().items()
        return [TrialGroup(n, name, trials, self._run) for n, (name, trials) in enumerate(variants)]

    def columns(self, width: int) -> list[RowsColumn[TrialGroup]]:
        """Choose the columns. A narrow table shows the curves' values or the test's, not both."""
        rows = [group.figures for group in self.rows.items]
        tested, compared = (any(row[key] is not None for row in rows) for key in ("test", "delta"))
        roomy = width >= 110 or not compared
        columns = [name_column("variant", self.rows.items, width // 3 - 4), *study_columns("seeds")]
        if roomy or self.cursor is not None:
            columns += self.readings()
        if tested and (roomy or self.cursor is None):
            columns += study_columns("test", *["delta"] * compared)
        if compared and width >= 140:
            columns += study_columns("interval")
        self._axis = []
        if compared:
            columns.append(self._forest(room_left(width, columns), width))
        self._verdict.redraw()
        return columns

    def _forest(self, room: int, width: int) -> RowsColumn[TrialGroup]:
        """Make a column of the forest plot's bars, and keep its axis to draw under the table."""
        forest = Forest(group.figures for group in self.rows.items)
        lines, axis = forest.lines(room)
        bars = {row["variant"]: line for row, line in zip(forest.rows, lines, strict=True)}
        self._axis = [Text(" " * (width - room)) + line for line in axis if line]
        return RowsColumn(
            "from the baseline, 95%",
            room,
            lambda group: bars.get(group.name, ""),
            key=lambda group: group.figures["delta"],
            descending=True,
        )

    def _draw_verdict(self, width: int, height: int) -> RenderableType:
        run = self._run
        if run.error:
            return plain(run.error, "red")
        waiting = not any(trial.ended for trial in run.trials.values())
        words = plain(run.progress.activity, "dim") if waiting else plain(conclusion(run), "bold")
        return Group(*(self._axis or [Text()]), words)

    @task
    async def action_export_variant(self) -> None:
        if self.rows.current:
            await export(self.app, self._folder, NETWORK_FORMATS, variant=self.rows.current.name)


def study_columns(*keys: str) -> list[RowsColumn[TrialGroup]]:
    """Adapt these columns of the study's table to rows that are groups of trials."""

    def of(key: str) -> RowsColumn[TrialGroup]:
        source = STUDY_COLUMNS[key]
        return RowsColumn(
            source.heading,
            WIDTHS[key],
            lambda group: cell(source, group.figures),
            right=True,
            key=lambda group: group.figures[SORT_KEYS.get(key, key)],
            descending=True,
        )

    return list(map(of, keys))
