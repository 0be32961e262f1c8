"""Setting up a study or a search."""

import asyncio
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen

from engine.base.errors import BadInput
from engine.base.files import write_atomically
from engine.base.text import counted
from engine.experiments.forecast import Forecast
from engine.experiments.plan import Plan
from engine.models.sites import Site
from engine.runner.launch import launch
from engine.spec import Spec
from engine.spec.presets import preset_paths, preset_summary
from engine.spec.writing import to_command, to_toml
from hsx_tui.dialogs.export import ask_where_to_write
from hsx_tui.dialogs.questions import Ask, confirm
from hsx_tui.draft import NETWORK_KEYS, Draft, Preview, baseline_sites, foresee_apart, preview
from hsx_tui.keys import bind
from hsx_tui.panes.form.fields import Field, bears_on
from hsx_tui.panes.form.network_map import NetworkMap
from hsx_tui.panes.form.pages import BASICS, PLAN, page_fields, page_of, page_titles
from hsx_tui.screens.run import open_run
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.plan import forecast_brief, forecast_text, plan_summary, plan_view
from hsx_tui.views.tables import spaced
from hsx_tui.views.text import paragraph, plain
from hsx_tui.widgets.bars import Hints, Tabs, TitleBar, spread
from hsx_tui.widgets.drawing import Drawing, Page

SECONDS_OF_TYPING_PAUSE = 0.15
SECONDS_BEFORE_A_FORECAST = 0.8
WIDTH_FOR_A_PLAN_BESIDE = 132
PLANNING = "Working out the plan…"


class _Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    DEFAULT_CSS = "_Fields { width: 1fr; scrollbar-size-vertical: 1; }"


class FormScreen(Screen[None]):
    HELP = (
        "The first page is enough to start; the others hold every setting of the spec. An empty "
        "field has its default. The plan and the equivalent command follow as you go."
    )
    AUTO_FOCUS = ""
    VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]
    DEFAULT_CSS = """
    FormScreen #body { height: 1fr; }
    FormScreen #plan { padding-left: 1; }
    FormScreen #plan.beside { width: 45%; border-left: solid $rule; }
    FormScreen #plan.stale { text-style: dim; }
    FormScreen #explanation { height: 3; padding: 0 1; border-top: solid $rule; }
    FormScreen #outlook { height: 2; padding: 0 1; }
    FormScreen.tall #outlook { height: 3; }
    FormScreen.tall #body { padding-top: 1; }
    FormScreen.tall .basics MapField { margin: 1 0; }
    """
    BINDINGS = [
        bind("down", "app.focus_next", "Next field", "↑↓ field"),
        bind("up", "app.focus_previous", "Previous field"),
        bind("pagedown", "turn(1)", "Next page of settings", "PgDn more", priority=True),
        bind("pageup", "turn(-1)", "Previous page of settings", priority=True),
        bind("ctrl+r,f5", "launch", "Start the run", "^r start"),
        bind("ctrl+o", "load", "Load a preset or a TOML file", "^o load"),
        bind("ctrl+s", "save", "Save as a TOML file", "^s save"),
        bind("ctrl+y", "copy", "Copy the command", "^y copy command"),
        bind("escape", "back", "Leave the form", "esc back"),
    ]

    def __init__(self, root: Path, draft: Draft) -> None:
        super().__init__()
        self._root, self.draft = root, draft
        self._kept = deepcopy(draft)
        """The draft as last loaded or saved. Leaving asks first if it has changed since."""
        self.preview, self._previewed = Preview(), Draft("")
        self._forecast: Forecast | None = None
        self._foreseen: Plan | None = None
        """The plan that the forecast is for."""
        self._sites: dict[tuple[str, ...], list[Site] | None] = {}
        self._title = TitleBar(lambda _: (Text(f"New {self.draft.kind}", "bold"), Text()))
        self._tabs = Tabs(page_titles(draft), self._show_page, numbered=False)
        self._fields = _Fields()
        self._plan = Page(self._draw_plan, id="plan")
        self._explanation = Drawing(self._draw_explanation, id="explanation")
        self._outlook = Drawing(self._draw_outlook, id="outlook")

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._tabs
        yield Horizontal(self._fields, self._plan, id="body")
        yield self._explanation
        yield self._outlook
        yield Hints()

    async def on_mount(self) -> None:
        await self._show_page(0)
        self._replan()

    def on_resize(self) -> None:
        beside = self._fields.display and self.size.width >= WIDTH_FOR_A_PLAN_BESIDE
        self._plan.set_class(beside, "beside")
        self._plan.display = beside or not self._fields.display
        self._plan.can_focus = not beside

    async def _show_page(self, index: int) -> None:
        """Rebuild a page from the draft, so that no two controls can disagree."""
        self._tabs.current, title = index, self._tabs.titles[index]
        with self.app.batch_update():
            self.set_focus(None)
            await self._fields.remove_children()
            self._fields.display = title != PLAN
            self._fields.set_class(title == BASICS, "basics")
            await self._fields.mount_all(page_fields(title, self.draft, self._draft_changed))
            self.on_resize()
            self._fields.scroll_home(animate=False)
            self.focus_next()
            self._show_preview()

    async def action_turn(self, step: int) -> None:
        await self._show_page((self._tabs.current + step) % len(self._tabs.titles))

    def _draft_changed(self) -> None:
        title, self._tabs.titles = self._tabs.titles[self._tabs.current], page_titles(self.draft)
        self._tabs.current = self._tabs.titles.index(title) if title in self._tabs.titles else 0
        for field in self.query(Field):
            field.display = bears_on(self.draft, field.setting) or field.has_focus_within
        if self._is_stale != self._plan.has_class("stale"):
            self._show_preview()
        self._replan()

    @task
    async def _replan(self) -> None:
        """Preview the latest draft, again and again until it stops changing."""
        while self.is_attached and self._is_stale:
            await asyncio.sleep(SECONDS_OF_TYPING_PAUSE)
            draft = deepcopy(self.draft)
            if draft.kind == "study" and _network(draft) not in self._sites:
                self._sites[_network(draft)] = await read_in_thread(baseline_sites, draft)
            self.preview, self._previewed = await read_in_thread(preview, draft), draft
            if self.is_attached:
                self._show_preview()
                self._foresee()

    @task
    async def _foresee(self) -> None:
        """Forecast the latest study once it has stood for a moment. Nothing waits for this."""
        while self.is_attached and (plan := self.preview.plan) and plan is not self._foreseen:
            await asyncio.sleep(SECONDS_BEFORE_A_FORECAST)
            if self.is_attached and plan is self.preview.plan:
                self._forecast = None
                # What keeps the data from being read is the run's to report, not a forecast's.
                with suppress(BadInput, OSError):
                    if plan.variants:
                        self._forecast = await read_in_thread(foresee_apart, plan, self._root)
                self._foreseen = plan
                if self.is_attached:
                    self._show_preview()

    @property
    def forecast(self) -> Forecast | None:
        return self._forecast if self._foreseen is self.preview.plan else None

    @property
    def _is_stale(self) -> bool:
        """Whether the preview is of an earlier draft, so that none of it may pass for current."""
        return self._previewed != self.draft

    def _show_preview(self) -> None:
        self._plan.set_class(self._is_stale, "stale")
        for field in self.query(Field):
            field.show(Preview() if self._is_stale else self.preview)
        if _network(self.draft) in self._sites:
            for network_map in self.query(NetworkMap):
                network_map.show(self._sites[_network(self.draft)])
        for drawing in (self._title, self._tabs, self._plan, self._outlook, self._explanation):
            drawing.redraw()

    def on_descendant_focus(self) -> None:
        self._explanation.redraw()

    def on_network_map_moved(self) -> None:
        self._explanation.redraw()

    def _draw_explanation(self, width: int, height: int) -> RenderableType:
        around = self.focused.ancestors if self.focused else []
        return next((node.explanation() for node in around if isinstance(node, Field)), "")

    def _draw_outlook(self, width: int, height: int) -> RenderableType:
        spec, plan, problems = self.preview.spec, self.preview.plan, self._problem_lines()
        if problems and not self._is_stale:
            return plain(" ".join(problems), "red")
        if self._is_stale or not (spec and plan):
            return Text(PLANNING, "dim")
        forecast = self.forecast
        summary = plan_summary(plan) if spec.kind == "study" else _search_summary(spec)
        left_out = f"{len(plan.left_out)} left out" * bool(plan.left_out)
        remarks = [Text(left_out, "yellow")]
        lines = [
            Text.assemble(("✓ ", "green"), (summary, "bold")),
            plain(f"$ {to_command(spec)}", "dim"),
        ]
        if height > len(lines):
            lines.insert(1, plain(f"  {forecast_text(plan, forecast)}" if forecast else ""))
        elif forecast:
            remarks.append(Text(forecast_brief(forecast), "cyan"))
        if any(remarks):
            lines[0] = spread(lines[0], Text(", ").join(filter(None, remarks)), width)
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return Group(*lines)

    def _problem_lines(self) -> list[str]:
        lines = []
        for key, problem in self.preview.problems.items():
            page = page_of(key, self.draft.kind)
            lines.append(f"✗ {key} ({page}): {problem}" if page else f"✗ {problem}")
        return lines

    def _draw_plan(self, width: int, height: int) -> RenderableType:
        spec, plan, problems = self.preview.spec, self.preview.plan, self._problem_lines()
        if self._is_stale:  # The last plan stays, dimmed, so that typing does not make it flash.
            return spaced(Text(PLANNING), plan_view(plan, None) if plan else None)
        return spaced(
            paragraph("\n".join(problems), "red") if problems else None,
            plain(f"$ {to_command(spec)}", "cyan") if spec else None,
            plan_view(plan, self.forecast) if plan else None,
        )

    def _final_draft(self) -> Draft:
        """Read the fields first, as a command can arrive in one burst with the last keys."""
        for field in self.query(Field):
            field.take_typed()
        return deepcopy(self.draft)

    @task
    async def action_launch(self) -> None:
        app, draft = self.app, self._final_draft()
        found = await read_in_thread(preview, draft)
        if not self.is_attached:
            return
        self.preview, self._previewed = found, draft
        self._show_preview()
        if found.plan is None:
            raise BadInput("\n".join(["Not started.", *self._problem_lines()]))
        folder = await asyncio.to_thread(launch, found.plan, self._root)
        if self.is_active:
            await app.pop_screen()
            open_run(app, folder)

    @task
    async def action_load(self) -> None:
        presets = {name: preset_summary(name) for name in preset_paths()}
        question = Ask("Load a preset, or a TOML file", names=presets, paths=True)
        if source := await self.app.push_screen_wait(question):
            self.call_later(self._replace_draft, await read_in_thread(Draft.read, source))

    async def _replace_draft(self, draft: Draft) -> None:
        self.draft, self._kept, self._tabs.titles = draft, deepcopy(draft), page_titles(draft)
        await self._show_page(0)
        self._replan()

    @task
    async def action_save(self) -> None:
        spec = self._final_draft().spec()
        name = f"{spec.name.replace('/', '-') or spec.kind}.toml"
        if path := await ask_where_to_write(self.app, "Save the spec as", {name: ""}):
            write_atomically(path, to_toml(spec, commented=True).encode())
            self._kept = deepcopy(self.draft)
            self.app.notify(f"Wrote {path}")

    @task
    async def action_copy(self) -> None:
        self.app.copy_to_clipboard(to_command(self._final_draft().spec()))
        self.app.notify("Copied, if the terminal allows it. The Plan page shows it in full.")

    @task
    async def action_back(self) -> None:
        unchanged = self.draft == self._kept and self.is_active
        if unchanged or await confirm(self, "Leave the form, and lose the changes?"):
            self.app.pop_screen()


def _network(draft: Draft) -> tuple[str, ...]:
    return tuple(draft.text(key) for key in NETWORK_KEYS)


def _search_summary(spec: Spec) -> str:
    search = spec.search
    limits = [
        search.generation_limit and counted(search.generation_limit, "generation"),
        search.trainings and counted(search.trainings, "training"),
        search.minutes and f"{search.minutes:g} minutes",
    ]
    budget = " or ".join(limit for limit in limits if limit)
    return f"{search.strategy.capitalize()} search: {search.population} at a time, for {budget}."
