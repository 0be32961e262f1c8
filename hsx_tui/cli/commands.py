"""The `hsx` command and its subcommands."""

import os
from typing import Annotated

from typer import Exit, Option, Typer

from hsx_tui.cli import browse, control, doctor, reference, results, score, verdicts
from hsx_tui.cli.options import Runs

app = Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hsx {version('hsx')}")
        raise Exit


@app.callback()
def hsx(
    runs: Runs = None,
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find which activation belongs where, and which architecture is the best trade-off.

    Start with `hsx run`, or with `hsx-tui` for the full interface.
    """
    if runs:
        os.environ["HSX_RUNS"] = str(runs)


for command in (
    control.run,
    browse.ls,
    browse.show,
    browse.logs,
    control.watch,
    control.stop,
    control.resume,
    control.rm,
    reference.presets,
    reference.sites,
    score.score,
    verdicts.verdicts,
    results.predict,
    results.export,
    results.report,
    doctor.doctor,
):
    app.command()(command)
