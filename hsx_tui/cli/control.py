"""Commands that start, follow and end runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, confirm

from engine.base.errors import BadInput
from engine.store.folder import RunFolder, runs_root
from engine.store.index import RunIndex
from hsx_tui.cli.options import Json, RunName, Runs, complete_key, complete_preset, locate
from hsx_tui.cli.output import console, print_error, print_json, print_note
from hsx_tui.cli.process import FAILED, has_terminal

Mode = Literal["tui", "headless", "detach"]

Headless = Annotated[bool, Option("--headless", help="Show progress, then print the result.")]
Detach = Annotated[bool, Option("--detach", help="Print the run's id and return.")]
Ray = Annotated[
    str | None,
    Option("--ray", metavar="ADDRESS", help="Run the trials on this Ray cluster, or on 'local'."),
]


def run(
    spec: Annotated[
        str, Argument(help="A TOML file or a preset.", autocompletion=complete_preset)
    ] = "demo",
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting.", autocompletion=complete_key),
    ] = None,
    headless: Headless = False,
    detach: Detach = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan; train nothing.")] = False,
    ray: Ray = None,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Start a study or a search, and open it in the terminal interface."""
    from engine.experiments.plan import make_plan
    from engine.runner.launch import check_hardware, foresee, launch
    from engine.spec.reading import load_spec
    from hsx_tui.views.plan import plan_document, plan_notes, plan_view

    mode = _mode(headless, detach, as_json)
    checked = load_spec(spec, assignments or [])
    if not dry_run:
        check_hardware(checked, ray)
    plan = make_plan(checked)
    if dry_run:
        forecast = None if ray else foresee(plan, runs_root(runs))
        if as_json:
            return print_json(plan_document(plan, forecast))
        return console().print(plan_view(plan, forecast))
    for note in (*plan_notes(plan), *(f"left out {reason}" for reason in plan.left_out)):
        print_note(note)
    return _after_launch(launch(plan, runs_root(runs), ray), mode, as_json)


def resume(
    run: RunName,
    seeds: Annotated[
        int | None, Option(min=1, help="Raise the seeds of every variant to this many.")
    ] = None,
    max_seeds: Annotated[
        int | None, Option(help="Add seeds where they can settle a verdict, up to this many.")
    ] = None,
    device: Annotated[str | None, Option(help="Continue on another device.")] = None,
    data: Annotated[
        Path | None, Option(metavar="PATH", help="The new place of data that has moved.")
    ] = None,
    headless: Headless = False,
    detach: Detach = False,
    ray: Ray = None,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Continue an unfinished run, or add seeds to its verdicts."""
    from engine.experiments.copies import edited_code
    from engine.runner import launch

    mode = _mode(headless, detach, as_json)
    folder = locate(run, runs)
    launch.resume(folder, seeds, device, ray, data, max_seeds)
    if edited := edited_code(folder):
        print_note(f"{edited[0]} has changed or moved; the run goes on with its own copy")
    _after_launch(folder, mode, as_json)


def watch(run: RunName, runs: Runs = None, as_json: Json = False) -> None:
    """Follow a run's progress, then print its result. Ctrl-C leaves the run going."""
    from hsx_tui.cli.watching import follow

    raise Exit(follow(locate(run, runs), as_json, owned=False))


def stop(run: RunName, runs: Runs = None) -> None:
    """Stop a run. `hsx resume` continues it from each trial's last checkpoint."""
    folder = locate(run, runs)
    if not folder.is_alive():
        print_note(f"run {folder.id} is not running")
    elif folder.stop():
        print_note(f"stopped; `hsx resume {folder.id}` continues it")
    else:
        print_error(f"run {folder.id} has not stopped; if it is on another machine, stop it there")
        raise Exit(FAILED)


def rm(
    run: RunName,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    runs: Runs = None,
) -> None:
    """Delete a run with its weights."""
    folder = locate(run, runs)
    if run not in (folder.id, "last"):
        namesakes = [row.id for row in RunIndex(folder.path.parent).rows() if row.name == run]
        if len(namesakes) > 1:
            some = ", ".join(namesakes[:5])
            raise BadInput(f"{len(namesakes)} runs are named '{run}' ({some}); give an id")
    if has_terminal() and not yes and not folder.is_alive():
        confirm(f"Delete run {folder.id} for good?", abort=True)
    folder.remove()
    print_note(f"deleted run {folder.id}")


def _mode(headless: bool, detach: bool, as_json: bool) -> Mode:
    if headless and detach:
        raise BadInput("--headless waits for the run and --detach does not; choose one")
    if detach:
        return "detach"
    return "headless" if headless or as_json or not has_terminal() else "tui"


def _after_launch(folder: RunFolder, mode: Mode, as_json: bool) -> None:
    if mode == "headless":
        from hsx_tui.cli.watching import follow

        raise Exit(follow(folder, as_json, owned=True))
    if mode == "tui":
        from hsx_tui.app import open_tui

        open_tui(folder.path.parent, folder.id)
    elif as_json:
        print_json({"id": folder.id})
    else:
        print(folder.id)
