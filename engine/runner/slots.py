"""Dividing this machine into slots, each of which runs one job at a time."""

from dataclasses import dataclass

import psutil

from engine.spec import Spec
from engine.system.devices import Gpu, chosen_gpus, cores, one_kind

HOST_BYTES_FOR_A_WORKER = 1.5e9
GPU_BYTES_FOR_A_WORKER = 6e9
MOST_WORKERS_ON_A_GPU = 3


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
    """List the slots that a new run would have, if its GPUs work."""
    return slots_on(one_kind(chosen_gpus(spec.device)), spec)


def slots_on(gpus: list[Gpu], spec: Spec) -> list[Slot]:
    """List the slots, emptiest GPU first. Every GPU gets one job before any gets a second."""
    gpus = sorted(gpus, key=lambda gpu: -gpu.free_bytes)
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
        if gpu.is_exclusive:
            return 1
        if spec.workers:
            return -(-spec.workers // len(gpus))
        return max(1, min(MOST_WORKERS_ON_A_GPU, workers_in(gpu.total_bytes), teams // len(gpus)))

    slots = [Slot((gpu.uuid,), gpu, place) for gpu in gpus for place in range(workers_on(gpu))]
    return sorted(slots, key=lambda slot: slot.place)


def most_workers(spec: Spec) -> int:
    return spec.workers or max(1, int(psutil.virtual_memory().available // HOST_BYTES_FOR_A_WORKER))


def workers_in(gpu_bytes: int) -> int:
    return max(1, int(gpu_bytes // GPU_BYTES_FOR_A_WORKER))
