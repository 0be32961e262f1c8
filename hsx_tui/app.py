"""The terminal interface. It only launches and watches, so closing it never touches training."""

import asyncio
import gc
import os
import select
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textual.app import App, SystemCommand
from textual.screen import Screen

from engine.base.text import visible
from engine.store.folder import RunFolder
from hsx_tui import themes
from hsx_tui.keys import bind, commands
from hsx_tui.requests import OpenSpec
from hsx_tui.screens.runs import RunsScreen
from hsx_tui.tasks import read_in_thread, task

OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""The garbage collector's threshold. At the default, it slows down reading a large run."""


class HsxApp(App[None], inherit_bindings=False):
    TITLE = "hsx"
    ALLOW_SELECT = False
    CSS = """
    Toast { width: auto; max-width: 90%; padding: 0 1; border: round $primary; }
    Toast.-warning { border: round $warning; }
    Toast.-error { border: round $error; }
    CommandPalette > Vertical { width: 80; max-width: 100%; margin-top: 1; }
    CommandPalette:ansi CommandList > .option-list--option-highlighted { text-style: underline; }
    CommandPalette SearchIcon { display: none; }
    CommandPalette CommandInput, CommandPalette CommandInput:focus {
        height: 1; border: none; padding-left: 2;
    }
    """
    BINDINGS = [
        bind("question_mark,f1", "help", "Show the keys"),
        bind("ctrl+p", "command_palette", "Search the commands", priority=True),
        bind("ctrl+t", "next_theme", "Switch theme: dark, light, the terminal's own"),
        bind("ctrl+q,ctrl+c", "quit", "Quit; runs go on"),
    ]

    def __init__(self, root: Path, run_id: str | None = None) -> None:
        # Otherwise Textual would turn NO_COLOR into shades of grey.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.root, self._first_run = root, run_id
        self.animation_level = "none"  # Each frame of an animation would cross the network.
        self.ansi_theme_dark, self.ansi_theme_light = themes.DARK_COLOURS, themes.LIGHT_COLOURS
        for theme in themes.THEMES.values():
            self.register_theme(theme)
        self.theme = themes.first_theme(self.console.color_system, no_colour=self.no_color)

    def get_default_screen(self) -> Screen[None]:
        return RunsScreen(self.root)

    def on_mount(self) -> None:
        if not self.is_headless:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        if self._first_run:
            from hsx_tui.screens.run import open_run

            open_run(self, RunFolder(self.root / self._first_run))

    @task
    async def on_open_spec(self, request: OpenSpec) -> None:
        from engine.experiments.plan import make_plan
        from engine.runner.launch import launch
        from hsx_tui.draft import Draft
        from hsx_tui.screens.form import FormScreen
        from hsx_tui.screens.run import open_run

        if not request.start:
            before = self.screen
            draft = await read_in_thread(Draft.of_run, request.spec)
            if self.screen is before:
                self.push_screen(FormScreen(self.root, draft))
            return
        self.notify(f"Starting {request.spec.name}…", timeout=30)
        try:
            plan = await read_in_thread(make_plan, request.spec)
            open_run(self, await asyncio.to_thread(launch, plan, self.root))
        finally:
            self.clear_notifications()

    def notify(self, message: str, **options: Any) -> None:
        """Show a message without reading it as markup, since it may quote names and paths."""
        options["markup"] = False
        super().notify(visible(message), **options)

    def get_system_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        for command in commands(screen):
            if command.action != "command_palette":
                yield SystemCommand(f"{command.help}  ({command.keys[0]})", "", command.run)

    def action_help(self) -> None:
        from hsx_tui.dialogs.help import HelpScreen

        self.push_screen(HelpScreen(self.screen))

    def action_next_theme(self) -> None:
        names = list(themes.THEMES)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]


def open_tui(root: Path, run_id: str | None) -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    threading.Thread(target=_end_with_the_terminal, daemon=True).start()
    app = HsxApp(root, run_id)
    app.run()
    if app.return_code:
        sys.exit(app.return_code)


def _end_with_the_terminal() -> None:
    """Exit when the terminal hangs up. Without SIGHUP, Textual would spin on the dead input."""
    watch = select.poll()
    watch.register(sys.stdin, select.POLLHUP)
    [(_, happened)] = watch.poll()
    if happened & select.POLLHUP:
        os._exit(128 + signal.SIGHUP)
