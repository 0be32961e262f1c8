"""Commands that read runs."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from engine.base.text import visible
from engine.store.folder import RunFolder, runs_root
from engine.store.index import RunIndex
from hsx_tui.cli.options import Json, RunName, Runs, locate
from hsx_tui.cli.output import console, print_json, print_note

if TYPE_CHECKING:
    from engine.records.run import Run


def ls(runs: Runs = None, as_json: Json = False) -> None:
    """List the runs, newest first."""
    from hsx_tui.views.listing import listing_lines

    root = runs_root(runs)
    rows = RunIndex(root).rows()
    if as_json:
        documents = [row._asdict() | {"tags": row.tags.split()} for row in rows]
        internal = ("stamp", "settings", "keys")
        print_json([{k: v for k, v in each.items() if k not in internal} for each in documents])
    elif not rows:
        print_note(f"there are no runs in {root}; `hsx run` starts one")
    elif sys.stdout.isatty():
        screen = console()
        screen.print(*listing_lines(rows, screen.width), sep="\n", soft_wrap=True)
    else:
        print("\n".join(line.plain for line in listing_lines(rows, None)))


def show(run: RunName, runs: Runs = None, as_json: Json = False) -> None:
    """Print a run's result."""
    from engine.store.reading import load_run

    folder = locate(run, runs)
    print_run(folder, load_run(folder), as_json)


def logs(
    run: RunName,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the run ends.")] = False,
    runs: Runs = None,
) -> None:
    """Print a run's log."""
    folder = locate(run, runs)
    if not folder.log.is_file():
        print_note(f"run {folder.id} has no log")
        return
    with folder.log.open(encoding="utf-8", errors="replace") as log:
        while True:
            alive = follow and folder.is_alive()
            sys.stdout.writelines(map(visible, log))
            sys.stdout.flush()
            if not alive:
                return
            time.sleep(0.2)


def print_run(folder: RunFolder, run: Run, as_json: bool) -> None:
    name = folder.notes().name
    if as_json:
        from engine.results.document import document

        print_json(document(run, name))
    else:
        from hsx_tui.views.run import run_view

        screen = console()
        screen.print(run_view(run, name, screen.width))
