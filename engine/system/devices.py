"""The devices that this process may use. Nothing here imports torch."""

import importlib.util
import logging
import math
import os
import platform
import runpy
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from engine.base.errors import BadInput
from engine.spec.names import check_device
from engine.system import sharing
from engine.system.nvml import Gpu, present_gpus
from engine.system.proof import prove_in_child
from engine.system.remedies import remedy

log = logging.getLogger(__name__)


def cores() -> list[int]:
    """List the cores that the CPU affinity allows, up to a container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none
    allowed = sorted(affinity(0)) if affinity else list(range(os.cpu_count() or 1))
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return allowed[: math.ceil(int(quota) / int(period))]
    return allowed


def cpu_name() -> str:
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(line for line in lines if "model name" in line).partition(":")[2].strip()
    return platform.machine()


@cache
def torch_cuda_version() -> str | None:
    """Return the CUDA release that torch was built for, or None for a CPU-only build."""
    found = importlib.util.find_spec("torch")
    if not (found and found.origin):
        return None
    return runpy.run_path(str(Path(found.origin).with_name("version.py")))["cuda"]


def visible_gpus() -> list[Gpu]:
    """List the GPUs that the driver reports and `CUDA_VISIBLE_DEVICES` allows, in its order."""
    present = present_gpus()
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None:
        return present
    visible: list[Gpu] = []
    for entry in map(str.strip, allowed.split(",")):
        found = [gpu for gpu in present if _is_meant(gpu, entry)]
        if not found and entry.startswith("MIG-") and present:  # one that the driver keeps private
            found = [Gpu("", entry, f"{present[0].name} slice", 0, 0, 0)]
        if not found:
            break  # CUDA, too, stops at the first entry that it does not know.
        visible += [replace(gpu, label=f"cuda:{n}") for n, gpu in enumerate(found, len(visible))]
    return visible


def _is_meant(gpu: Gpu, entry: str) -> bool:
    """An entry is a card's number, or the start of a card's or a slice's UUID."""
    if entry.startswith(("GPU-", "MIG-")):
        return gpu.uuid.startswith(entry) or gpu.card_uuid.startswith(entry)
    return entry == str(gpu.card_number)


def allowed_gpus(device: str) -> list[Gpu]:
    """List the visible GPUs that a spec's `device` names, whether or not they can be used."""
    if device == "cpu":
        return []
    gpus = {gpu.label: gpu for gpu in visible_gpus()}
    numbers = [int(number) for number in device.partition(":")[2].split(",") if number]
    labels = list(dict.fromkeys(f"cuda:{number}" for number in numbers)) or list(gpus)
    if device != "auto" and not (gpus and gpus.keys() >= set(labels)):
        raise BadInput(
            f"device: {device} was asked for, but torch can use {', '.join(gpus) or 'no GPU'} "
            'here; `hsx doctor` says why, and device = "auto" takes what there is'
        )
    return [gpus[label] for label in labels]


def why_unusable(gpu: Gpu) -> str:
    """Say what rules a GPU out without trying it, if anything does."""
    return gpu.closed if torch_cuda_version() else "the installed torch is built for the CPU only"


def chosen_gpus(device: str) -> list[Gpu]:
    """List the GPUs worth trying for a spec's `device`. An empty list means the CPU."""
    allowed = allowed_gpus(device)
    gpus = [gpu for gpu in allowed if not why_unusable(gpu)]
    if allowed and not gpus and device != "auto":
        raise BadInput(_refusal(device, allowed[0], why_unusable(allowed[0])))
    return gpus


def one_kind(gpus: list[Gpu], preferred: str | None = None) -> list[Gpu]:
    """Keep the GPUs of one name: the preferred, or that with most memory on cards not in use."""

    def rank(name: str) -> tuple[bool, int, int]:
        alike = [gpu for gpu in gpus if gpu.name == name]
        free = sum(gpu.free_bytes for gpu in alike if not sharing.busy(gpu))
        return name == preferred, free, sum(gpu.total_bytes for gpu in alike)

    best = max((gpu.name for gpu in gpus), key=rank, default=None)
    return [gpu for gpu in gpus if gpu.name == best]


def roomiest_device(device: str) -> str:
    """Return torch's name for the emptiest working device among those that `device` allows.

    A GPU becomes the only one that this process and its children see.
    """
    try:
        device = check_device(device)
    except ValueError as error:
        raise BadInput(str(error)) from None
    failed: list[tuple[Gpu, str]] = []
    for gpu in sorted(chosen_gpus(device), key=lambda x: (bool(sharing.busy(x)), -x.free_bytes)):
        if not (cause := sharing.no_room(gpu) or prove_in_child(gpu.uuid)):
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu.uuid
            return "cuda"
        failed.append((gpu, cause))
    if failed and device != "auto":
        raise BadInput(_refusal(device, *failed[0]))
    if failed:
        log.warning("using the CPU, since %s", _fault(*failed[0]))
    return "cpu"


def _refusal(device: str, gpu: Gpu, cause: str) -> str:
    return f"device: {device} was asked for, but {_fault(gpu, cause)}"


def _fault(gpu: Gpu, cause: str) -> str:
    way_out = "try later" if sharing.no_room(gpu) else remedy(gpu, torch_cuda_version(), cause)
    return f"{gpu} cannot be used: {cause.rstrip('.')}; {way_out}"
