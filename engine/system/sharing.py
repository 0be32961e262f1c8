"""Telling from the driver's report whether other programs are using a GPU."""

from engine.base.text import size_on_disk
from engine.system.nvml import Gpu

LEAST_FREE_BYTES = 1e9
LEAST_FREE_SHARE = 0.5
BUSY_LOAD = 10
BUSY_LOAD_WITHOUT_PROCESSES = 50
"""A desktop loads its card a little, and a container may not see the processes of others."""


def no_room(gpu: Gpu) -> str:
    """Say why one more process could not start on the GPU now, if so."""
    if gpu.is_exclusive and gpu.processes:
        return "another process has it in exclusive mode"
    return _little_memory(gpu) if gpu.total_bytes and gpu.free_bytes < LEAST_FREE_BYTES else ""


def filled(gpu: Gpu) -> str:
    """Say how others have taken most of the GPU's memory, or all of the GPU, if so."""
    is_filled = gpu.free_bytes < LEAST_FREE_SHARE * gpu.total_bytes
    return no_room(gpu) or (_little_memory(gpu) if is_filled else "")


def busy(gpu: Gpu) -> str:
    """Say how others are using the GPU, if so. An idle notebook does not count."""
    if gpu.is_slice and gpu.processes:  # A slice reports no load.
        return "another process is on it"
    if gpu.load >= (BUSY_LOAD if gpu.processes else BUSY_LOAD_WITHOUT_PROCESSES):
        return "another program is computing on it"
    return filled(gpu)


def _little_memory(gpu: Gpu) -> str:
    return f"only {size_on_disk(gpu.free_bytes)} of its {size_on_disk(gpu.total_bytes)} is free"
