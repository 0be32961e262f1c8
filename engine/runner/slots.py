"""Dividing this machine into slots, each of which runs one job at a time."""

from dataclasses import dataclass

import psutil

from engine.spec import Spec
from engine.system.devices import Gpu, chosen_gpus, cores

HOST_BYTES_FOR_A_WORKER = 1.5e9
GPU_BYTES_FOR_A_WORKER = 6e9
MOST_WORKERS_ON_A_GPU = 3
LEAST_FREE_SHARE_OF_A_GPU = 0.2


@dataclass(frozen=True)
class Slot:
    devices: tuple[str, ...]
    """The devices that it claims in the queue: a GPU's UUID, or some cores."""
    gpu: Gpu | None = None
    place: int = 0
    """Its index among the slots that share its devices."""

    @property
    def label(self) -> str:
        return self.gpu.label if self.gpu else "cpu"


def find_slots(spec: Spec) -> list[Slot]:
    """List the slots, emptiest GPU first. Every GPU gets one job before any gets a second."""
    gpus = sorted(chosen_gpus(spec.device), key=lambda gpu: -gpu.free_bytes)
    names = [f"cpu:{core}" for core in cores()]
    teams = max(1, len(names) // spec.threads)
    if not gpus:
        slots = [Slot(tuple(names[n * spec.threads :][: spec.threads])) for n in range(teams)]
        # More workers than cores were asked for, so they share.
        return [
            Slot(slots[number % teams].devices, place=number // teams)
            for number in range(max(teams, spec.workers or 0))
        ]

    def workers_on(gpu: Gpu) -> int:
        if spec.workers:
            return -(-spec.workers // len(gpus))
        fitting = int(gpu.total_bytes // GPU_BYTES_FOR_A_WORKER)
        return max(1, min(MOST_WORKERS_ON_A_GPU, fitting, teams // len(gpus)))

    slots = [Slot((gpu.uuid,), gpu, place) for gpu in gpus for place in range(workers_on(gpu))]
    return sorted(slots, key=lambda slot: slot.place)


def most_workers(spec: Spec) -> int:
    return spec.workers or max(1, int(psutil.virtual_memory().available // HOST_BYTES_FOR_A_WORKER))


def filled_gpus(spec: Spec) -> set[str]:
    """Return the UUIDs of GPUs that others have filled, unless the spec names its GPUs."""
    if ":" in spec.device:
        return set()
    return {
        gpu.uuid
        for gpu in chosen_gpus(spec.device)
        if gpu.free_bytes < LEAST_FREE_SHARE_OF_A_GPU * gpu.total_bytes
    }
