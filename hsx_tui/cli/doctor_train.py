"""`hsx doctor --train`: a line for each comparison, and what to do if one fails."""

from dataclasses import asdict

from rich.text import Text
from typer import Exit

from engine.system.devices import roomiest_device
from engine.system.environment import PACKAGES, versions
from engine.training.self_check.launch import describe_device, run_checks
from engine.training.self_check.results import Check
from hsx_tui.cli.output import console, print_json, print_note
from hsx_tui.cli.process import FAILED
from hsx_tui.views.text import plain

_MARKS = {"passed": ("✓ pass", "green"), "failed": ("✗ FAIL", "red"), "skipped": ("- skip", "dim")}


def check_training(asked: str, as_json: bool) -> None:
    device = roomiest_device(asked)
    facts = describe_device(device)
    print_note(
        f"Checking the fast paths against the plain ones on {device} ({facts['name']}, "
        f"{facts['precision']}). It takes about a minute. Times are for one training step."
    )
    checks = []
    for check in run_checks(device):
        checks.append(check)
        console(stderr=as_json).print(_line(check), soft_wrap=True)
    failed = [check for check in checks if check.status == "failed"]
    if as_json:
        print_json(
            {
                "passed": not failed,
                "device": {"label": device, **facts},
                "versions": versions((*PACKAGES, "triton", "numba")),
                "checks": [asdict(check) for check in checks],
            }
        )
    else:
        console().print(_advice(failed, asked), soft_wrap=True)
    if failed:
        raise Exit(FAILED)


def _line(check: Check) -> Text:
    speed = ""
    if check.plain_ms and check.fast_ms:
        gain = check.plain_ms / check.fast_ms
        speed = f"{check.plain_ms:6.1f} → {check.fast_ms:6.1f} ms {gain:4.1f}x"
    columns = f"  {check.network:9} {check.path:16} {speed:24}  {check.detail}"
    return plain(*_MARKS[check.status]) + plain(columns)


def _advice(failed: list[Check], device: str) -> Text:
    if not failed:
        return Text("\nEvery path that ran agrees with the plain one.", "green")
    settings = dict.fromkeys(f"--set {check.turn_off}" for check in failed if check.turn_off)
    lines = [f"To train without what failed, add: {' '.join(settings)}"] if settings else []
    lines.append(
        f"In a bug report, include the output of `hsx doctor --train --device {device} --json`, "
        "`hsx doctor --json` and, for a GPU, `nvidia-smi`."
    )
    return Text("\n" + "\n".join(lines))
