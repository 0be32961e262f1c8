"""The devices that this process may use. Nothing here imports torch."""

import importlib.util
import math
import os
import platform
import runpy
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from engine.base.errors import BadInput
from engine.spec.names import check_device


@dataclass(frozen=True)
class Gpu:
    label: str
    """The name `cuda:N`, counted among the visible GPUs."""
    uuid: str
    name: str
    total_bytes: int
    free_bytes: int
    load: int
    """The utilisation in percent."""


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
        found = [
            gpu
            for number, gpu in enumerate(present)
            if entry == str(number) or (entry.startswith("GPU-") and gpu.uuid.startswith(entry))
        ]
        if entry.startswith("MIG-") and present:  # A slice, whose memory the driver keeps private.
            found = [Gpu("", entry, f"{present[0].name} slice", 0, 0, 0)]
        if not found:
            break  # CUDA, too, stops at the first entry that it does not know.
        visible.append(replace(found[0], label=f"cuda:{len(visible)}"))
    return visible


def present_gpus() -> list[Gpu]:
    """List every GPU that the driver reports, in the order of `nvidia-smi`."""
    import pynvml as nvml

    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return []
    gpus = []
    for number in range(nvml.nvmlDeviceGetCount()):
        total = free = load = 0
        with suppress(nvml.NVMLError):
            handle = nvml.nvmlDeviceGetHandleByIndex(number)
            uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
            with suppress(nvml.NVMLError):  # Some GPUs do not report these.
                memory = nvml.nvmlDeviceGetMemoryInfo(handle)
                total, free = memory.total, memory.free
                load = nvml.nvmlDeviceGetUtilizationRates(handle).gpu
            gpus.append(Gpu(f"cuda:{number}", uuid, name, total, free, load))
    nvml.nvmlShutdown()
    return gpus


def chosen_gpus(device: str) -> list[Gpu]:
    """List the GPUs that a spec's `device` stands for. An empty list means the CPU."""
    if device == "cpu":
        return []
    gpus = visible_gpus() if torch_cuda_version() else []
    if device == "auto":
        return gpus
    numbers = [int(number) for number in device.partition(":")[2].split(",") if number]
    if not gpus or any(number >= len(gpus) for number in numbers):
        usable = ", ".join(gpu.label for gpu in gpus) or "no GPU"
        raise BadInput(
            f"device: {device} was asked for, but torch can use {usable} here; "
            '`hsx doctor` says why, and device = "auto" takes what there is'
        )
    return [gpus[number] for number in dict.fromkeys(numbers)] or gpus


def roomiest_device(device: str) -> str:
    """Return torch's name for the device with most free memory among those `device` allows."""
    try:
        gpus = chosen_gpus(check_device(device))
    except ValueError as error:
        raise BadInput(str(error)) from None
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # so that torch counts as we do
    return max(gpus, key=lambda gpu: gpu.free_bytes).label if gpus else "cpu"
