"""What `hsx doctor` finds: the state of the machine, its problems, and what to do about each."""

import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import util
from pathlib import Path

from engine.base.cache import cache_root
from engine.base.child import ChildFailed, in_child
from engine.runner.provenance import provenance
from engine.store.index import RunIndex
from engine.system import devices
from engine.system.devices import Gpu
from engine.system.nvml import has_nvidia_card
from engine.system.proof import prove_in_child
from engine.system.remedies import SILENT_DRIVER, SILENT_DRIVER_REMEDY, mismatch, remedy
from engine.system.sharing import no_room

LEAST_FREE_BYTES = 2e9
EXTRAS = {"ray": "ray", "timm": "timm", "onnx": "onnxruntime"}


@dataclass(frozen=True)
class Problem:
    what: str
    remedy: str


@dataclass(frozen=True)
class DiskUsage:
    """The disk space that one folder takes."""

    name: str
    path: str
    bytes: int
    clear_with: str


@dataclass(frozen=True)
class Diagnosis:
    versions: dict[str, str]
    extras: dict[str, bool]
    cpu: str
    cores: int
    precision: str
    gpus: list[Gpu]
    untried: list[str]
    """A sentence for each GPU that others left no room to try."""
    stores: list[DiskUsage]
    problems: list[Problem]


@in_child
def probe() -> str:
    from engine.training.probe import automatic_precision

    return automatic_precision()


def diagnose(root: Path) -> Diagnosis:
    problems = []
    try:
        precision = probe()
    except ChildFailed as error:
        precision = "unknown"
        cause = str(error).partition(" failed ")[2].rpartition(";")[0]
        problems.append(Problem(f"torch does not load {cause}", "reinstall torch and torchvision"))
    present, visible = devices.present_gpus(), devices.visible_gpus()
    if not problems:
        problems += gpu_problems(has_nvidia_card(), present, visible)
    problems += [*_space_problems(root), *_space_problems(cache_root()), *_run_problems(root)]
    return Diagnosis(
        versions={key: value for key, value in provenance().items() if key != "git"},
        extras={name: util.find_spec(module) is not None for name, module in EXTRAS.items()},
        cpu=devices.cpu_name(),
        cores=len(devices.cores()),
        precision=precision,
        gpus=visible,
        untried=[f"{gpu} was not tried, as {why}" for gpu in visible if (why := no_room(gpu))],
        stores=_stores(root),
        problems=list(dict.fromkeys(problems)),
    )


def gpu_problems(has_card: bool, present: list[Gpu], visible: list[Gpu]) -> list[Problem]:
    """Check the driver, then try each GPU in a process of its own, as a run would."""
    if not present:
        return [Problem(SILENT_DRIVER, SILENT_DRIVER_REMEDY)] if has_card else []
    if not visible:
        allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = f"CUDA_VISIBLE_DEVICES={allowed!r} hides the {present[0].name}"
        return [Problem(hidden, "unset it, or ask your scheduler for a GPU")]
    cuda = devices.torch_cuda_version()
    with ThreadPoolExecutor(len(devices.cores())) as threads:
        errors = list(threads.map(_try_gpu, visible))
    torch = f"torch, built for CUDA {cuda}," if cuda else "hsx"
    return [
        Problem(f"{torch} cannot use {gpu}: {error}", remedy(gpu, cuda, error))
        for gpu, error in zip(visible, errors, strict=True)
        if error
    ]


def _try_gpu(gpu: Gpu) -> str:
    """One that others leave no room on would fail through no fault of its own."""
    cuda = devices.torch_cuda_version()
    if (cause := devices.why_unusable(gpu)) or not cuda:
        return cause
    return mismatch(gpu, cuda) if no_room(gpu) else prove_in_child(gpu.uuid)


def _space_problems(folder: Path) -> list[Problem]:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not os.access(existing, os.W_OK):
        return [
            Problem(f"{existing} is not writable", "set HSX_RUNS or HSX_CACHE to another place")
        ]
    free = shutil.disk_usage(existing).free
    what = f"only {free / 1e9:.1f} GB is free for {folder}"
    return [Problem(what, "clear some of the above")] if free < LEAST_FREE_BYTES else []


def _run_problems(root: Path) -> list[Problem]:
    problems = []
    for row in RunIndex(root).rows():
        run = shlex.quote(row.id)
        if row.status == "interrupted":
            problems.append(Problem(f"run {row.id} was interrupted", f"hsx resume {run}"))
        elif row.kind == "unknown":
            problems.append(Problem(row.headline, f"restore it, or hsx rm {run}"))
    return problems


def _stores(root: Path) -> list[DiskUsage]:
    seen: set[int] = set()
    stores = [DiskUsage("runs", str(root), _size(root, seen), "hsx rm RUN")]
    for part in sorted(cache_root().glob("*")):
        if part.is_dir() and part.name != "locks":
            command = f"rm -r {shlex.quote(str(part))}"
            stores.append(DiskUsage(f"cache: {part.name}", str(part), _size(part, seen), command))
    return stores


def _size(folder: Path, seen: set[int]) -> int:
    """Add up the sizes of the files. One with several hard links counts once."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                status = os.lstat(f"{parent}/{name}")
            except OSError:
                continue  # A live run has just replaced it.
            total += 0 if status.st_ino in seen else status.st_size
            seen.add(status.st_ino)
    return total
