"""One run, live or past."""

from functools import partial
from typing import TYPE_CHECKING, Any, cast

from rich.console import Group
from rich.text import Text
from textual.app import App

from engine.base.text import duration
from engine.records.run import Run
from engine.spec.writing import to_toml
from engine.store.folder import RunFolder
from engine.store.reading import Follower
from hsx_tui.panes.log import LogPane
from hsx_tui.panes.pane import PagePane, Pane
from hsx_tui.panes.study import StudyPane
from hsx_tui.panes.trials import TrialsPane
from hsx_tui.screens.run_actions import RUN_BINDINGS, RunActions, SelectedRun
from hsx_tui.screens.tabbed import PaneMakers, TabbedScreen
from hsx_tui.tasks import read_in_thread, task
from hsx_tui.views.meters import progress_bar
from hsx_tui.views.run import lost_note, run_view
from hsx_tui.views.text import plain, status_text

if TYPE_CHECKING:
    from hsx_tui.panes.phases import PhasesPane
    from hsx_tui.panes.videos import VideosPane

RESULT_HELP = "What `hsx show` prints."
SPEC_HELP = "The settings that ran, and where they ran."


class RunScreen(TabbedScreen, RunActions):
    BINDINGS = [*RUN_BINDINGS]

    def __init__(self, follower: Follower) -> None:
        self._folder, self._run = follower.folder, follower.run
        self._run_name = self._folder.notes().name or self._run.spec.name
        super().__init__([follower], _pane_makers(self._folder, self._run, self._run_name))

    @property
    def target(self) -> SelectedRun:
        return SelectedRun(self._folder, self._run_name, self._run.spec.kind, self._run.status)

    def run_changed(self) -> None:
        if self.is_attached:
            self.poll()

    async def on_videos_pane_opened(self, message: "VideosPane.Opened") -> None:
        await self.action_show(0)
        cast("PhasesPane", self._panes[0]).show_video(message.variant, message.video)

    def title_parts(self, width: int) -> tuple[Text, Text]:
        run, progress = self._run, self._run.progress
        name = Text.assemble(plain(self._run_name, "bold"), "  ", plain(run.id, "dim"))
        if run.live:
            name.append_text(plain(f"  {progress.activity}", "dim"))
        state = status_text(run.status)
        lost = lost_note(run)
        if run.status == "running" and (not lost or width >= 100):
            state += Text(" ") + progress_bar(progress.fraction, width // 8)
        if run.status != "finished":
            state += f" {progress.fraction:.0%}"
        if run.live and progress.seconds_left is not None:
            state += f", {duration(progress.seconds_left)} left"
        return name, state + lost


@task
async def open_run(app: App[Any], folder: RunFolder) -> None:
    before = app.screen
    follower = await read_in_thread(Follower, folder)
    if app.screen is before:  # Else the user has moved on, or asked twice.
        app.push_screen(RunScreen(follower))


def _pane_makers(folder: RunFolder, run: Run, name: str) -> PaneMakers:
    """List a run's tabs. Those of searches and videos are imported only for such runs."""
    first: PaneMakers = {"Study": partial(StudyPane, folder, run)}
    last: PaneMakers = {"Mistakes": partial(_mistakes_pane, folder, run)}
    if run.spec.kind == "search":
        from hsx_tui.panes.front import FrontPane
        from hsx_tui.panes.generations import GenerationsPane

        first = {
            "Front": partial(FrontPane, folder, run),
            "Generations": partial(GenerationsPane, run),
        }
    elif run.spec.is_video:
        from hsx_tui.panes.phases import PhasesPane
        from hsx_tui.panes.videos import VideosPane

        first = {"Phases": partial(PhasesPane, folder, run), **first}
        last["Videos"] = partial(VideosPane, folder, run)
    return first | {
        "Trials": partial(TrialsPane, run),
        "Result": partial(PagePane, lambda width, _: run_view(run, name, width), RESULT_HELP),
        "Spec": partial(PagePane, lambda *_: _spec_view(run), SPEC_HELP),
        "Log": partial(LogPane, folder, run),
        **last,
    }


def _mistakes_pane(folder: RunFolder, run: Run) -> Pane:
    from hsx_tui.panes.mistakes import MistakesPane  # It needs Pillow, which no other tab does.

    return MistakesPane(folder, run)


def _spec_view(run: Run) -> Group:
    lines = [f"# {key}: {value}" for key, value in run.provenance.items()]
    lines = [*to_toml(run.spec).split("\n"), *lines]
    styles = {"[": "bold cyan", "#": "dim"}
    return Group(*(plain(line, styles.get(line[:1], "")) for line in lines))
