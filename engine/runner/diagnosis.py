"""What `hsx doctor` finds: the state of the machine, its problems, and what to do about each."""

import os
import shlex
import shutil
from dataclasses import dataclass
from importlib import util
from pathlib import Path

from engine.base.cache import cache_root
from engine.base.child import ChildFailed, in_child
from engine.runner.provenance import provenance
from engine.store.index import RunIndex
from engine.system import devices
from engine.system.devices import Gpu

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
class TorchStatus:
    gpus: int = 0
    precision: str = "fp32"
    error: str = ""
    """Why torch does not import, or cannot start CUDA."""


@dataclass(frozen=True)
class Diagnosis:
    versions: dict[str, str]
    extras: dict[str, bool]
    cpu: str
    cores: int
    precision: str
    gpus: list[Gpu]
    stores: list[DiskUsage]
    problems: list[Problem]


@in_child
def probe() -> tuple[int, str, str]:
    from engine.training.probe import probe

    return probe()


def diagnose(root: Path) -> Diagnosis:
    problems = []
    try:
        view = TorchStatus(*probe())
    except ChildFailed as error:
        view = TorchStatus()
        cause = str(error).partition(" failed ")[2].rpartition(";")[0]
        problems.append(Problem(f"torch does not load {cause}", "reinstall torch and torchvision"))
    present, visible = devices.present_gpus(), devices.visible_gpus()
    has_card = any(Path("/dev").glob("nvidia[0-9]*")) or _nvidia_on_the_bus()
    problems += gpu_problems(has_card, present, visible, devices.torch_cuda_version(), view)
    problems += [*_space_problems(root), *_space_problems(cache_root()), *_run_problems(root)]
    return Diagnosis(
        versions={key: value for key, value in provenance().items() if key != "git"},
        extras={name: util.find_spec(module) is not None for name, module in EXTRAS.items()},
        cpu=devices.cpu_name(),
        cores=len(devices.cores()),
        precision=view.precision,
        gpus=visible,
        stores=_stores(root),
        problems=list(dict.fromkeys(problems)),
    )


def gpu_problems(
    has_card: bool, present: list[Gpu], visible: list[Gpu], cuda: str | None, view: TorchStatus
) -> list[Problem]:
    """Check the card, the driver and torch in turn, and report the first problem."""
    if not present:
        what = "there is an NVIDIA card, but its driver does not answer"
        remedy = "see what `nvidia-smi` says; after a driver update, reboot; in Docker, add --gpus"
        return [Problem(what, remedy)] if has_card else []
    name = present[0].name
    if not visible:
        hidden = f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES')!r} hides the {name}"
        return [Problem(hidden, "unset it, or ask your scheduler for a GPU")]
    if cuda is None:
        what = f"the installed torch is built for the CPU only, so it cannot use the {name}"
        return [Problem(what, "install a CUDA build of torch and torchvision")]
    if not view.gpus:
        what = f"torch, built for CUDA {cuda}, cannot use the {name}: {view.error}"
        return [Problem(what, "install a torch built for the CUDA version that `nvidia-smi` shows")]
    return []


def _nvidia_on_the_bus() -> bool:
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(vendor.read_text().strip() == "0x10de" for vendor in vendors)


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
