"""A variant's test scores in tables that sort: by video, worst first, and by phase."""

import asyncio
from dataclasses import dataclass

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.message import Message

from engine.base.text import counted, number
from engine.records.events import EpochEnded
from engine.records.metrics import METRICS
from engine.records.run import Run
from engine.results import phases
from engine.results.by_video import SEGMENT_COUNTS, VideoScores, recorded_scores
from engine.results.tables import Column, Row, Table
from engine.results.video_tables import phase_table, segment_count, video_table
from engine.store.folder import RunFolder
from hsx_tui.dialogs.export import ask_where_to_write
from hsx_tui.keys import bind
from hsx_tui.panes.pane import Pane
from hsx_tui.tasks import task
from hsx_tui.views.listing import name_order
from hsx_tui.views.phase_scores import WIDTH_FOR_DETAILS
from hsx_tui.views.text import plain
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.rows import Rows, RowsColumn, room_left

NAMED_WEAKEST = 3
FORMATS = {".csv": "for a spreadsheet", ".md": "as Markdown", ".tex": "as LaTeX"}


class VideosPane(Pane):
    HELP = (
        "A variant's test scores as means over its seeds. A video's Jaccard is the mean over the "
        "phases that its labels hold. The errors tell how far boundaries and durations are off."
    )
    IGNORES = (*Pane.IGNORES, EpochEnded)
    DEFAULT_CSS = """
    VideosPane #about, VideosPane #weakest { height: 2; padding: 0 1; }
    """
    BINDINGS = [
        bind("enter", "open", "This video's timeline", "enter timeline"),
        bind("m", "table", "By video or by phase", "m video/phase"),
        bind("v", "variant", "Next variant", "v variant"),
        bind("e", "export", "Export this table, for every variant", "e export"),
    ]

    @dataclass
    class Opened(Message):
        """The user asked for a video's timeline."""

        variant: str
        video: str

    def __init__(self, folder: RunFolder, run: Run) -> None:
        super().__init__()
        self._folder, self._run = folder, run
        self._chosen: str | None = None
        self._variant, self._is_by_phase = "", False
        self._scores: dict[str, VideoScores] = {}
        self._table: Table | None = None
        self._videos: Rows[Row] = Rows(self._columns, lambda row: row["name"])
        self._phases: Rows[Row] = Rows(self._columns, lambda row: row["name"])
        self._phases.display = False
        self._weakest = Drawing(self._draw_weakest, id="weakest")

    @property
    def rows(self) -> Rows[Row]:
        return self._phases if self._is_by_phase else self._videos

    def compose(self) -> ComposeResult:
        yield Drawing(self._draw_about, id="about")
        yield self._videos
        yield self._phases
        yield self._weakest

    def update(self) -> None:
        results, leading = phases.finished_results(self._run), phases.leading_trial(self._run)
        if results and leading:
            self._variant = name = self._chosen or phases.leading_variant(results, leading)
            # A finished trial never changes, so only a further seed calls for new scores.
            if name not in self._scores or self._scores[name].seeds != len(results[name]):
                self._scores[name] = recorded_scores(self._run, results[name])
            scores, metric = self._scores[name], self._run.metric
            self._table = (
                phase_table(scores) if self._is_by_phase else video_table(scores, metric=metric)
            )
            self.rows.show(self._table.rows)
        super().update()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._table is not None and not (action == "open" and self._is_by_phase)

    def action_open(self) -> None:
        if not self._is_by_phase and (row := self.rows.current):
            self.post_message(self.Opened(self._variant, row["name"]))

    def on_rows_chosen(self) -> None:
        self.action_open()

    def action_table(self) -> None:
        self.rows.display = False
        self._is_by_phase = not self._is_by_phase
        self.rows.display = True
        self.update()
        self.rows.focus()

    def action_variant(self) -> None:
        names = list(phases.finished_results(self._run))
        self._chosen = names[(names.index(self._variant) + 1) % len(names)]
        self.update()

    @task
    async def action_export(self) -> None:
        from engine.results.export import export_run

        by = "phase" if self._is_by_phase else "video"
        names = {f"{self._folder.id}-by-{by}{suffix}": form for suffix, form in FORMATS.items()}
        if path := await ask_where_to_write(self.app, f"Export the scores by {by} to", names):
            done = await asyncio.to_thread(export_run, self._folder, path, by=by, force=True)
            self.app.notify(done)

    def on_rows_moved(self) -> None:
        self._weakest.redraw()

    def _columns(self, width: int) -> list[RowsColumn[Row]]:
        if self._table is None:
            return []
        (names, *others), rows = self._table.columns, self._table.rows
        is_wide = self.size.width >= WIDTH_FOR_DETAILS
        figures = [_figures(x, self._table) for x in others if not x.is_detail or is_wide]
        longest = max(plain(text).cell_len for text in [names.heading, *map(names.text, rows)])
        room = min(longest, room_left(width, figures))
        by_name = RowsColumn(names.heading, room, names.text, key=lambda x: name_order(x["name"]))
        return [by_name, *figures]

    def _draw_about(self, width: int, height: int) -> RenderableType:
        if self._table is None:
            return Text("The scores by video appear when a first trial has finished.", "dim")
        scores = self._scores[self._variant]
        facts = f" {counted(scores.seeds, 'seed')}, {counted(len(scores.videos), 'test video')}\n"
        about = (facts + self._table.title, "dim")
        return Text.assemble(plain(self._variant, "bold"), about, no_wrap=True)

    def _draw_weakest(self, width: int, height: int) -> RenderableType:
        """The weakest phases of the video under the cursor, or the weakest videos of the phase."""
        if (row := self.rows.current) is None:
            return ""
        if self._is_by_phase:
            videos = self._scores[self._variant].video_rows()
            cells = {x["name"]: x["phases"].get(row["name"]) for x in videos}
            facts = f"in {counted(row['videos'], 'video')}"
        else:
            cells = row["phases"]
            counts = (f"{segment_count(row[key])} {word}" for key, word in SEGMENT_COUNTS.items())
            facts = f"segments: {', '.join(counts)}"
        found = [(own["jaccard"], name) for name, own in cells.items() if own]
        weakest = (f"{name} {number(x, '.1f')}" for x, name in sorted(found)[:NAMED_WEAKEST])
        return Text.assemble(
            plain(row["name"]),
            (f"  {facts}\nLowest Jaccard: ", "dim"),
            plain(", ".join(weakest)),
            no_wrap=True,
        )


def _figures(column: Column, table: Table) -> RowsColumn[Row]:
    """A column of scores sorts with its worst first."""
    width = max(len(text) for text in [column.heading, *map(column.text, table.rows)])
    metric = METRICS.get(column.key)
    is_loss = not metric.higher_is_better if metric else column.key in SEGMENT_COUNTS

    def value(row: Row) -> object:
        return row.get("means", {}).get(column.key, row[column.key])

    return RowsColumn(column.heading, width, column.text, True, value, is_loss)
