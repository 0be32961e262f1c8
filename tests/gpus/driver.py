"""A stand-in for NVIDIA's driver. It answers pynvml's functions from a description in a file."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

FOLDER = "MOCK_GPUS"
"""The environment variable that names the folder of the description."""
TORCH_CUDA = "13.0"


@dataclass
class Card:
    name: str = "NVIDIA A100"
    capability: tuple[int, int] = (8, 0)
    total_gb: float = 40
    free_gb: float | None = None
    load: int = 0
    processes: int = 0
    """How many processes of other people are on it."""
    mode: str = "DEFAULT"
    """The end of the name of one of NVML's compute modes."""
    slices: list[float] | None = None
    """In MIG mode, the gigabytes of each slice."""
    breaks_in_epoch: int | None = None
    """It fails for good when a trial on it reaches the end of this epoch."""
    uuid: str = ""
    """It is `GPU-N` for card N, and `MIG-N-M` for its slices."""


def folder():
    return Path(os.environ[FOLDER])


def driver_cuda():
    return json.loads((folder() / "machine.json").read_text())["cuda"]


def cards():
    stored = json.loads((folder() / "machine.json").read_text())["cards"]
    return [Card(**fields | {"uuid": f"GPU-{number}"}) for number, fields in enumerate(stored)]


def slices_of(card):
    start = card.uuid.replace("GPU", "MIG")
    return [
        replace(card, name=f"{card.name} MIG {size}gb", total_gb=size, uuid=f"{start}-{number}")
        for number, size in enumerate(card.slices or ())
    ]


def patch_nvml(nvml, assign=setattr):
    """Replace the real module's functions, and keep its constants, structures and errors."""

    def unless(error, is_refused, answer):
        if is_refused:
            raise nvml.NVMLError(error)
        return answer

    def memory(card):
        total = int(card.total_gb * 1e9)
        free = total if card.free_gb is None else int(card.free_gb * 1e9)
        is_private = card.slices is not None and card.uuid.startswith("GPU")
        answer = nvml.c_nvmlMemory_t(total=total, free=free, used=total - free)
        return unless(nvml.NVML_ERROR_NO_PERMISSION, is_private, answer)

    def rates(card):
        answer = nvml.c_nvmlUtilization_t(gpu=card.load)
        return unless(nvml.NVML_ERROR_NOT_SUPPORTED, card.slices is not None, answer)

    def mig_mode(card):
        answer = [int(card.slices is not None)] * 2
        return unless(nvml.NVML_ERROR_NOT_SUPPORTED, card.capability[0] < 8, answer)

    def slice_at(card, index):
        return unless(nvml.NVML_ERROR_NOT_FOUND, index >= len(card.slices), slices_of(card))[index]

    functions = {
        "Init": lambda: None,
        "Shutdown": lambda: None,
        "SystemGetCudaDriverVersion": driver_cuda,
        "DeviceGetCount": lambda: len(cards()),
        "DeviceGetHandleByIndex": lambda number: cards()[number],
        "DeviceGetUUID": lambda card: card.uuid,
        "DeviceGetName": lambda card: card.name,
        "DeviceGetCudaComputeCapability": lambda card: tuple(card.capability),
        "DeviceGetComputeMode": lambda card: getattr(nvml, f"NVML_COMPUTEMODE_{card.mode}"),
        "DeviceGetComputeRunningProcesses": lambda card: [None] * card.processes,
        "DeviceGetMemoryInfo": memory,
        "DeviceGetUtilizationRates": rates,
        "DeviceGetMigMode": mig_mode,
        "DeviceGetMaxMigDeviceCount": lambda card: 7,
        "DeviceGetMigDeviceHandleByIndex": slice_at,
    }
    for name, function in functions.items():
        assert hasattr(nvml, f"nvml{name}")
        assign(nvml, f"nvml{name}", function)
