"""The two commands. Each imports only what it needs, so that both start quickly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.base.errors import BadInput
from hsx_tui.cli.process import BAD_INPUT, FAILED, has_terminal


def main() -> None:
    """Run the `hsx` command."""
    from hsx_tui.cli.commands import app

    with _errors_as_messages():
        app()


def tui() -> None:
    """Run the `hsx-tui` command."""
    import argparse

    parser = argparse.ArgumentParser(
        prog="hsx-tui", description="Configure, launch, watch and browse experiments."
    )
    parser.add_argument("run", nargs="?", metavar="RUN", help="an id, a prefix, a name or 'last'")
    parser.add_argument("--runs", type=Path, metavar="DIR", help="default: $HSX_RUNS, else ./runs")
    arguments = parser.parse_args()

    from engine.store.folder import runs_root
    from engine.store.index import find_run

    with _errors_as_messages():
        root = runs_root(arguments.runs)
        run_id = find_run(root, arguments.run).id if arguments.run else None
        if not has_terminal():
            raise BadInput("hsx-tui needs a terminal; over SSH use `ssh -t`, and in scripts `hsx`")
        from hsx_tui.app import open_tui

        open_tui(root, run_id)


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except (BadInput, OSError) as error:
        from hsx_tui.cli.output import print_error

        print_error(str(error))
        sys.exit(BAD_INPUT if isinstance(error, BadInput) else FAILED)
