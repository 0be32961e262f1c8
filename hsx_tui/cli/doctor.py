"""The `hsx doctor` command."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from engine.base.errors import BadInput
from engine.base.text import counted, size_on_disk
from engine.store.folder import runs_root
from hsx_tui.cli.options import Json, Runs
from hsx_tui.cli.output import console, print_json
from hsx_tui.views.text import plain, table


def doctor(
    train: Annotated[
        bool, Option("--train", help="Check training's fast paths against the plain ones instead.")
    ] = False,
    device: Annotated[
        str | None, Option(help="Where --train runs: auto (the default), cpu, cuda or cuda:N.")
    ] = None,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Check devices, versions and disk space. Each problem comes with a remedy."""
    if train:
        from hsx_tui.cli.doctor_train import check_training

        check_training(device or "auto", as_json)
        return
    if device:
        raise BadInput("--device says where --train runs; add --train, or leave it out")

    from engine.runner.diagnosis import diagnose
    from hsx_tui.views.tables import spaced

    found = diagnose(runs_root(runs))
    if as_json:
        print_json(asdict(found))
        return

    devices = table("device", "", title="Devices")
    devices.add_row("cpu", plain(f"{found.cpu}, {counted(found.cores, 'core')}"))
    for gpu in found.gpus:
        memory = f"{size_on_disk(gpu.free_bytes)} of {size_on_disk(gpu.total_bytes)} free"
        mode = ", one process at a time" * gpu.is_exclusive
        devices.add_row(gpu.label, plain(f"{gpu.name}, {memory}, {gpu.load}% busy{mode}"))
    if not found.gpus:
        devices.add_row("cuda", "none")
    devices.add_row("precision", found.precision)

    versions = table("package", "version", title="Versions")
    for name, version in found.versions.items():
        versions.add_row(name, plain(version))
    for name, installed in found.extras.items():
        versions.add_row(f"{name} extra", "installed" if installed else "not installed")
    devices.show_header = versions.show_header = False

    space = table("what", ">size", "to clear it, while no run is live", title="Disk")
    for store in found.stores:
        space.add_row(plain(store.name), size_on_disk(store.bytes), plain(store.clear_with))

    verdict = [plain(f"? {sentence}", "yellow") for sentence in found.untried]
    for problem in found.problems:
        verdict += [plain(f"✗ {problem.what}", "red"), plain(f"  → {problem.remedy}")]
    if not found.problems:
        verdict.append(plain(f"✓ No problems found{' in the rest' * bool(verdict)}.", "green"))
    output = console()
    output.print(spaced(devices, versions, space), "")
    for line in verdict:
        output.print(line, soft_wrap=True)  # A command stays on one line, so it can be copied.
