"""What NVIDIA's driver reports of this machine's GPUs. Whether torch can use them is not known."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Gpu:
    """A card, or a slice of one that is in MIG mode. What it does not report is 0 or None."""

    label: str
    """The name `cuda:N`, counted among the visible GPUs."""
    uuid: str
    name: str
    total_bytes: int
    free_bytes: int
    load: int
    """The utilisation in percent."""
    processes: int = 0
    """How many processes compute on it."""
    is_exclusive: bool = False
    """Whether its compute mode admits only one process."""
    closed: str = ""
    """Why it admits no process at all."""
    capability: tuple[int, int] | None = None
    driver_cuda: tuple[int, int] | None = None
    """The newest CUDA release that the driver supports."""
    card_number: int | None = None
    card_uuid: str = ""
    """Its card's number in `nvidia-smi`, and its card's UUID. Slices share both."""

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")

    def __str__(self) -> str:
        return f"{self.label} ({self.name})"


def present_gpus() -> list[Gpu]:
    """List every GPU in the order of `nvidia-smi`, with a card's MIG slices in its place."""
    import pynvml as nvml

    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return []
    gpus: list[Gpu] = []
    count = 0
    for number in range(_ask(nvml.nvmlDeviceGetCount) or 0):
        found = []
        with suppress(nvml.NVMLError):  # A card that is lost keeps its number.
            found = _read_card(number)
        gpus += [replace(gpu, label=f"cuda:{n}") for n, gpu in enumerate(found, count)]
        count += len(found) or 1
    nvml.nvmlShutdown()
    return gpus


def has_nvidia_card() -> bool:
    """Whether there is a card, even one whose driver does not answer."""
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    is_on_the_bus = any(vendor.read_text().strip() == "0x10de" for vendor in vendors)
    return is_on_the_bus or any(Path("/dev").glob("nvidia[0-9]*"))


def _read_card(number: int) -> list[Gpu]:
    import pynvml as nvml

    handle = nvml.nvmlDeviceGetHandleByIndex(number)
    mode = _ask(nvml.nvmlDeviceGetComputeMode, handle)
    cuda = _ask(nvml.nvmlSystemGetCudaDriverVersion)  # 12020 stands for 12.2
    facts = {
        "is_exclusive": mode == nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS,
        "closed": "its compute mode is prohibited" * (mode == nvml.NVML_COMPUTEMODE_PROHIBITED),
        "capability": _ask(nvml.nvmlDeviceGetCudaComputeCapability, handle),
        "driver_cuda": (cuda // 1000, cuda % 1000 // 10) if cuda else None,
        "card_number": number,
        "card_uuid": nvml.nvmlDeviceGetUUID(handle),
    }
    current_mig_mode, _pending = _ask(nvml.nvmlDeviceGetMigMode, handle) or (None, None)
    if current_mig_mode == nvml.NVML_DEVICE_MIG_ENABLE:
        if slices := [_read(each, facts) for each in _slices_of(handle)]:
            return slices
        facts["closed"] = "it is in MIG mode, and has no slice for this user"
    return [_read(handle, facts)]


def _slices_of(card: Any) -> Iterator[Any]:
    import pynvml as nvml

    for index in range(_ask(nvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0):
        if (handle := _ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, card, index)) is not None:
            yield handle


def _read(handle: Any, card_facts: dict[str, Any]) -> Gpu:
    import pynvml as nvml

    memory = _ask(nvml.nvmlDeviceGetMemoryInfo, handle)
    rates = _ask(nvml.nvmlDeviceGetUtilizationRates, handle)
    return Gpu(
        label="",
        uuid=nvml.nvmlDeviceGetUUID(handle),
        name=nvml.nvmlDeviceGetName(handle),
        total_bytes=memory.total if memory else 0,
        free_bytes=memory.free if memory else 0,
        load=rates.gpu if rates else 0,
        processes=len(_ask(nvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()),
        **card_facts,
    )


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    """The answer, or None where this card, driver or user does not get one."""
    import pynvml as nvml

    with suppress(nvml.NVMLError):
        return query(*arguments)
    return None
