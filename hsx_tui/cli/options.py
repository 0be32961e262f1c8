"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from engine.store.folder import RunFolder, runs_root
from engine.store.index import RunIndex, find_run


def _complete_run(incomplete: str) -> list[tuple[str, str]]:
    rows = RunIndex(runs_root()).rows()[:200]
    return [("last", "the newest run"), *((row.id, row.name) for row in rows)]


def complete_preset(incomplete: str) -> list[str]:
    from engine.spec.presets import preset_paths

    return [*preset_paths(), *map(str, Path(incomplete).parent.glob("*.toml"))]


def complete_key(incomplete: str) -> list[tuple[str, str]]:
    from engine.spec.fields import settings

    return [(f"{key}=", setting.help) for key, setting in settings().items()]


RunName = Annotated[
    str,
    Argument(
        metavar="RUN",
        help="An id, a unique prefix, a name or 'last'.",
        autocompletion=_complete_run,
    ),
]
Runs = Annotated[
    Path | None,
    Option("--runs", metavar="DIR", help="Where runs live. Default: $HSX_RUNS, else ./runs."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def locate(run: str, runs: Path | None) -> RunFolder:
    return find_run(runs_root(runs), run)
