"""Verdicts across runs, against a variant that the user picks."""

from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult

from engine.experiments.study.evidence import EvidenceReader
from engine.records.events import EpochEnded
from engine.results.across_runs import Verdicts, members_of, verdicts_across
from engine.results.study import STUDY_COLUMNS
from engine.results.tables import Row
from engine.store.reading import Follower
from hsx_tui.keys import bind
from hsx_tui.panes.forest_columns import figure_columns, forest_column
from hsx_tui.panes.pane import Pane
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.forest import Forest
from hsx_tui.views.listing import name_order
from hsx_tui.views.text import paragraph, plain
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import Rows, RowsColumn, room_left


class VerdictsPane(Pane):
    HELP = (
        "Each variant's difference from the reference, paired by seed, among studies that were "
        "tested on the same data. Variants that share a trial count as one."
    )
    IGNORES = (*Pane.IGNORES, EpochEnded)
    DEFAULT_CSS = """
    VerdictsPane Rows { height: auto; max-height: 65%; margin-top: 1; }
    VerdictsPane #notes { padding: 0 1; }
    """
    BINDINGS = [bind("b,enter", "refer", "Compare the others with this variant", "b reference")]

    def __init__(self, followers: Mapping[str, Follower]) -> None:
        super().__init__()
        self._runs = {name: each.run for name, each in followers.items()}
        self._readers = {name: EvidenceReader(x.folder, x.run) for name, x in followers.items()}
        self._chosen: str | None = None
        self._found: Verdicts | None = None
        self._is_stale = False
        self._axis: list[Text] = []
        self.rows: Rows[Row] = Rows(self._columns, lambda row: row["variant"])
        self._notes = Drawing(self._draw_notes, id="notes")

    def compose(self) -> ComposeResult:
        yield self.rows
        yield self._notes

    def update(self) -> None:
        self._is_stale = True
        self._judge()

    @task
    async def _judge(self) -> None:
        """Predictions are read in a thread, from lists of trials that events cannot change."""
        while self.is_attached and self._is_stale:
            self._is_stale, members = False, members_of(self._runs, self._readers)
            self._found = await read_in_thread(verdicts_across, members, self._chosen)
            if self.is_attached:
                self.rows.show(self._found.rows)
                self._notes.redraw()
                self.refresh_bindings()

    def action_refer(self) -> None:
        if self.rows.current:
            self._chosen = self.rows.current["variant"]
            self.update()

    def on_rows_chosen(self) -> None:
        self.action_refer()

    def on_rows_moved(self) -> None:
        self._notes.redraw()

    def _columns(self, width: int) -> list[RowsColumn[Row]]:
        rows, reference = self.rows.items, self._found and self._found.reference
        longest = max((plain(row["variant"]).cell_len for row in rows), default=0)
        name_width = min(max(longest, len("run: variant")), width // 3)
        columns = [RowsColumn("run: variant", name_width, _name, key=_name_order)]
        keys = ["seeds"] * (width >= 100) + ["val", "test", "delta"] + ["interval"] * (width >= 120)
        columns += figure_columns(
            keys, lambda row: row, [run.metric for run in self._runs.values()]
        )
        room = room_left(width, columns)
        forest = (
            Forest.of(reference.run, rows, reference=reference.name) if reference else Forest(rows)
        )
        column, self._axis = forest_column(forest, room, width, lambda row: row, _remark)
        self._notes.redraw()
        return [*columns, column]

    def _draw_notes(self, width: int, height: int) -> RenderableType:
        if self._found is None:
            return Text("Reading the predictions…", "dim")
        row = self.rows.current
        about = [STUDY_COLUMNS["interval"].text(row), row["remark"]] if row else []
        told = "; ".join(filter(None, about))
        return Group(
            *self._axis,
            plain(f"{row['variant']}: {told}" if row and told else ""),
            paragraph("\n".join(self._found.notes), "dim"),
        )


def _name(row: Row) -> Text:
    return plain(row["variant"])


def _name_order(row: Row) -> object:
    return name_order(row["variant"])


def _remark(row: Row) -> Text:
    return plain(row["remark"], "dim")
