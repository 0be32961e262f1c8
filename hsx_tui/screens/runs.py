"""The first screen: every run, live."""

import asyncio
from dataclasses import replace
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal

from engine.base.text import counted
from engine.store.folder import RunFolder
from engine.store.index import LIVE, RunRow
from hsx_tui.keys import bind
from hsx_tui.requests import OpenSpec
from hsx_tui.run_list import RunList, filtered
from hsx_tui.screens.run_actions import RUN_BINDINGS, RunActions, SelectedRun
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.differing import DifferingSettings
from hsx_tui.views.text import plain
from hsx_tui.widgets.bars import Hints, TitleBar
from hsx_tui.widgets.drawing import Drawing
from hsx_tui.widgets.load import LoadMeter
from hsx_tui.widgets.preview import RunPreview
from hsx_tui.widgets.rows import Rows
from hsx_tui.widgets.run_rows import run_columns, run_details
from hsx_tui.widgets.welcome import DEMOS, Welcome

SECONDS_BETWEEN_RELOADS = 1.0
WIDTH_FOR_PREVIEW, HEIGHT_FOR_PREVIEW = 120, 28
NEED_A_RUN = ("open", "mark", "rename", "tag", "note", "delete")


class RunsScreen(RunActions):
    HELP = "Every run in this folder, also those started elsewhere. Quitting never stops a run."
    AUTO_FOCUS = "Rows"
    DEFAULT_CSS = """
    RunsScreen #top { height: 1; background: $panel; }
    RunsScreen #below { height: 5; border-top: solid $rule; }
    RunsScreen #details { padding: 0 1; }
    RunsScreen RunPreview { display: none; padding-left: 1; border-left: solid $rule; }
    RunsScreen.wide Rows { height: auto; min-height: 6; max-height: 45%; }
    RunsScreen.wide #below { height: 1fr; }
    RunsScreen.wide #details { width: 30%; max-width: 60; overflow-y: auto; }
    RunsScreen.wide RunPreview { display: block; }
    RunsScreen Entry { margin: 0 1; }
    RunsScreen Welcome { display: none; }
    RunsScreen.empty Welcome { display: block; }
    RunsScreen.empty Rows, RunsScreen.empty #below { display: none; }
    """
    BINDINGS = [
        bind("enter", "open", "Open the run", "enter open"),
        bind("v", "compare", "Compare the marked runs", "v compare"),
        bind("escape", "clear", "Clear the filter and the marks", "esc clear"),
        bind("n", "new('study')", "New study", "n study"),
        bind("N", "new('search')", "New search", "N search"),
        bind("slash", "filter", "Filter by words or #tags", "/ filter"),
        bind("space", "mark", "Mark the run for comparing", "space mark"),
        *RUN_BINDINGS,
        bind("m,f2", "rename", "Rename the run", "m rename"),
        bind("t", "tag", "Tag the run", "t tag"),
        bind("w", "note", "Write a note on the run", "w note"),
        bind("d,delete", "delete", "Delete the run", "d delete"),
        *(bind(key, f"demo('{demo.preset}')", demo.help) for key, demo in DEMOS.items()),
        bind("q", "app.quit", "Quit; runs go on", "q quit"),
    ]

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root, self._list = root, RunList(root)
        self._all: list[RunRow] | None = None
        self._wanted, self._differing = "", DifferingSettings([])
        self._marked: list[str] = []
        self._rows: Rows[RunRow] = Rows(
            lambda width: run_columns(self._rows.items, self._marked, self._differing, width),
            lambda row: row.id,
        )
        self._title = TitleBar(self._title_parts)
        self._details = Drawing(self._draw_details, id="details")
        self._preview = RunPreview(root)

    def compose(self) -> ComposeResult:
        yield Horizontal(self._title, LoadMeter(), id="top")
        yield self._rows
        yield Horizontal(self._details, self._preview, id="below")
        yield Welcome(self._root)
        yield Hints()

    def on_mount(self) -> None:
        self.call_after_refresh(self._reload)
        self.set_interval(SECONDS_BETWEEN_RELOADS, self._reload)

    def on_resize(self, event: events.Resize) -> None:
        width, height = event.size
        self.set_class(width >= WIDTH_FOR_PREVIEW and height >= HEIGHT_FOR_PREVIEW, "wide")

    def on_screen_resume(self) -> None:
        if self._all is not None:
            self._reload()

    def run_changed(self) -> None:
        self._list.expire()
        self._reload()

    @task
    async def _reload(self) -> None:
        if not self.is_current:
            return
        rows = await read_in_thread(self._list.rows)
        if rows is not self._all and self.is_attached:
            self._all = rows
            if self._marked:
                present = {row.id for row in rows}
                self._marked = [marked for marked in self._marked if marked in present]
            self.set_class(not rows, "empty")
            self._arrange()

    def _arrange(self) -> None:
        rows = filtered(self._all or [], self._wanted)
        self._differing = self._differing.among(rows)
        self._rows.show(rows)
        self._title.redraw()
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        self._details.redraw()
        self._preview.show(self._rows.current)
        self.refresh_bindings()

    def on_rows_chosen(self) -> None:
        self.action_open()

    def _title_parts(self, width: int) -> tuple[Text, Text]:
        if not self._all:
            return Text("reading the runs…" if self._all is None else "", "dim"), Text()
        parts = [counted(len(self._all), "run")]
        if self._wanted:
            parts = [f"{len(self._rows.items):,} of {parts[0]}: {self._wanted}"]
        elif live := sum(row.status in LIVE for row in self._all):
            parts.append(f"{live} live")
        return plain(" · ".join(parts)), Text()

    def _draw_details(self, width: int, height: int) -> RenderableType:
        if row := self._rows.current:
            return run_details(row, self._differing, wide=self.has_class("wide"))
        return Text("No run fits the filter; Escape clears it." if self._wanted else "", "dim")

    @property
    def target(self) -> SelectedRun | None:
        row = self._rows.current
        return row and SelectedRun(RunFolder(self._root / row.id), row.name, row.kind, row.status)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.focused not in (None, self._rows):
            return action == "clear"
        if action in NEED_A_RUN:
            return self.target is not None
        return {
            "demo": not self._all,
            "filter": bool(self._all),
            "clear": bool(self._wanted or self._marked),
            "compare": len(self._marked) > 1,
        }.get(action, super().check_action(action, parameters))

    def action_open(self) -> None:
        from hsx_tui.screens.run import open_run

        if self.target:
            open_run(self.app, self.target.folder)

    def action_new(self, kind: str) -> None:
        from hsx_tui.draft import Draft
        from hsx_tui.screens.form import FormScreen

        self.app.push_screen(FormScreen(self._root, Draft.new(kind)))

    @task
    async def action_demo(self, preset: str) -> None:
        from engine.spec.reading import load_spec

        self.post_message(OpenSpec(load_spec(preset), start=True))

    async def action_filter(self) -> None:
        from hsx_tui.widgets.entry import Entry

        entry = Entry(self._wanted, "words or #tags")
        await self.mount(entry, before=self._rows)
        self.set_focus(entry)
        self.watch(entry, "value", self._filter, init=False)

    def _filter(self, wanted: str) -> None:
        self._wanted = wanted.strip()
        self._arrange()

    def on_input_submitted(self) -> None:
        self.on_input_blurred()

    def on_input_blurred(self) -> None:
        self.set_focus(self._rows)
        self.query("Entry").remove()

    def action_clear(self) -> None:
        self.on_input_blurred()
        self._marked = []
        self._filter("")

    def action_mark(self) -> None:
        assert self._rows.current
        run_id = self._rows.current.id
        others = [marked for marked in self._marked if marked != run_id]
        self._marked = others if run_id in self._marked else [*others, run_id]
        self._rows.redraw()
        self._rows.action_move(1)

    @task
    async def action_compare(self) -> None:
        from engine.store.reading import Follower
        from hsx_tui.screens.compare import CompareScreen

        folders = [RunFolder(self._root / run_id) for run_id in self._marked]
        followers = [await read_in_thread(Follower, folder) for folder in folders]
        if self.is_active:
            self.app.push_screen(CompareScreen(followers))

    @task
    async def action_rename(self) -> None:
        assert self.target
        folder = self.target.folder
        if (name := await self._ask("Name", self.target.name)) is not None:
            folder.write_notes(replace(folder.notes(), name=name))
            self.run_changed()

    @task
    async def action_tag(self) -> None:
        assert self.target
        folder = self.target.folder
        answer = await self._ask("Tags, with spaces between", " ".join(folder.notes().tags))
        if answer is not None:
            words = (word.lstrip("#") for word in answer.replace(",", " ").split())
            tags = tuple(dict.fromkeys(filter(None, words)))
            folder.write_notes(replace(folder.notes(), tags=tags))
            self.run_changed()

    @task
    async def action_note(self) -> None:
        assert self.target
        folder = self.target.folder
        if (note := await self._ask("Note", folder.notes().note)) is not None:
            folder.write_notes(replace(folder.notes(), note=note))
            self.run_changed()

    async def _ask(self, question: str, value: str) -> str | None:
        from hsx_tui.dialogs.questions import Ask

        return await self.app.push_screen_wait(Ask(question, value))

    @task
    async def action_delete(self) -> None:
        from hsx_tui.dialogs.questions import confirm

        target = self.target
        assert target
        if target.status in LIVE:
            self.app.notify(f"{target.name} is still running; s stops it.", severity="warning")
            return
        question = f"Delete {target.name} ({target.folder.id}) for good, with its weights?"
        if await confirm(self, question):
            await asyncio.to_thread(target.folder.remove)
            self.run_changed()
