"""What can be done to a run, the same from the list and from the run's own screen."""

import asyncio
from dataclasses import dataclass
from typing import Any

from textual.screen import Screen

from engine.base.errors import BadInput
from engine.store.folder import RunFolder
from engine.store.index import LIVE
from hsx_tui.keys import bind
from hsx_tui.requests import OpenSpec
from hsx_tui.tasks import read_in_thread, task

WITH_IMAGES = "-with-images.html"
RUN_BINDINGS = [
    bind("s", "stop", "Stop the run", "s stop"),
    bind("r", "resume", "Resume the run", "r resume"),
    bind("a", "add_seeds", "Add seeds to the study", "a add seeds"),
    bind("c", "clone", "Clone the run's settings into a form", "c clone"),
    bind("e", "export", "Export results, the spec or a network", "e export"),
    bind("p", "report", "Write a report, as one HTML page", "p report"),
]


@dataclass(frozen=True)
class SelectedRun:
    folder: RunFolder
    name: str
    kind: str
    status: str


class RunActions(Screen[None]):
    """The actions on a run. A subclass places `RUN_BINDINGS` itself, to order its hints."""

    @property
    def target(self) -> SelectedRun | None:
        raise NotImplementedError

    def run_changed(self) -> None:
        """Refresh the screen after an action, without waiting for its timer."""
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        status, kind = (self.target.status, self.target.kind) if self.target else ("", "")
        readable = kind in ("study", "search")
        return {
            "stop": status in LIVE,
            "resume": readable and status in ("stopped", "interrupted", "failed"),
            "add_seeds": kind == "study" and status not in LIVE,
            "clone": readable,
            "export": readable,
            "report": readable,
        }.get(action, True)

    @task
    async def action_stop(self) -> None:
        from hsx_tui.dialogs.questions import confirm

        target = self.target
        assert target
        question = f"Stop {target.name}?\nResuming continues each trial from its last checkpoint."
        if await confirm(self, question):
            if not await asyncio.to_thread(target.folder.stop):
                raise BadInput(f"{target.name} has not stopped yet; its log may say why")
            self.run_changed()

    @task
    async def action_resume(self) -> None:
        from engine.runner.launch import resume

        assert self.target
        await asyncio.to_thread(resume, self.target.folder)
        self.run_changed()

    @task
    async def action_add_seeds(self) -> None:
        from engine.runner.launch import resume
        from engine.store.reading import load_run
        from hsx_tui.dialogs.questions import Ask

        app, target = self.app, self.target
        assert target
        spec = (await read_in_thread(load_run, target.folder)).spec
        seeds, is_automatic = spec.most_seeds, spec.seeds is None
        question = f"How many seeds to add to the {seeds} of {target.name}?"
        if is_automatic:
            question = f"Open variants of {target.name} get up to {seeds} seeds. How many more?"
        answer = await app.push_screen_wait(Ask(question, str(seeds)))
        if not answer:
            return
        if not (answer.isdecimal() and len(answer) < 10 and int(answer)):
            raise BadInput(f"'{answer}' is no number of seeds; type one such as 3")
        total: dict[str, Any] = {"max_seeds" if is_automatic else "seeds": seeds + int(answer)}
        await asyncio.to_thread(resume, target.folder, **total)
        self.run_changed()

    @task
    async def action_clone(self) -> None:
        from engine.store.reading import load_run

        app, target = self.app, self.target
        assert target
        run = await read_in_thread(load_run, target.folder)
        app.post_message(OpenSpec(run.spec))

    @task
    async def action_export(self) -> None:
        from hsx_tui.dialogs.export import NETWORK_FORMATS, RESULT_FORMATS, export

        assert self.target
        await export(self.app, self.target.folder, RESULT_FORMATS | NETWORK_FORMATS)

    @task
    async def action_report(self) -> None:
        from engine.results.report import write_report
        from hsx_tui.dialogs.export import ask_where_to_write

        app, target = self.app, self.target
        assert target
        endings = {".html": "", WITH_IMAGES: "with your worst-classified images, by name"}
        names = {target.folder.id + ending: remark for ending, remark in endings.items()}
        if path := await ask_where_to_write(app, "Write the report to", names):
            images = path.name.endswith(WITH_IMAGES)
            app.notify("Writing the report…", timeout=2)
            await asyncio.to_thread(write_report, target.folder, path, images=images, force=True)
            app.notify(f"Wrote {path}")
