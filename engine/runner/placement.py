"""Choosing the devices of a local run, and choosing again when they fail.

A run uses one kind of device at a time, so that its trials' times and precision are alike.
"""

import os
import time
from collections.abc import Container

from engine.base.errors import BadInput
from engine.base.text import listed
from engine.runner.commitments import CPU, Commitments
from engine.system import devices, sharing
from engine.system.devices import Gpu
from engine.system.nvml import has_nvidia_card
from engine.system.remedies import SILENT_DRIVER, SILENT_DRIVER_REMEDY, remedy

QUIET_SECONDS = 5.0
"""How long a GPU that was busy must be free, since a training pauses between its epochs."""


class Placement:
    def __init__(self, device: str) -> None:
        self._device = device
        self._is_named = ":" in device
        self.usable = devices.chosen_gpus(device)
        self._faults: dict[str, list[Gpu]] = {}
        """The GPUs that are out of use, under the cause and its remedy."""
        self._last_busy: dict[str, tuple[float, str]] = {}
        self.notes: list[str] = []
        """What the user should know of the choices so far."""
        for gpu in devices.allowed_gpus(device):
            if cause := devices.why_unusable(gpu):
                self.retire(gpu, cause)

    def choose(self, commitments: Commitments) -> list[Gpu]:
        """The GPUs to use from now on, or none for the CPU. Raises if nothing will do."""
        if commitments.needs_kind:
            gpus = self._of_needed_kind(commitments)
        else:
            gpus = devices.one_kind(self.usable, commitments.kind)
        if not gpus and self._device.startswith("cuda"):
            raise BadInput(f"device: {self._device} was asked for, but no GPU works. {self._why()}")
        if gpus or self.usable:
            return gpus
        if self._faults:
            self.notes.append("No GPU was left, so the run went on with the CPU.")
        elif self._device == "auto" and _driver_is_silent():
            self.notes.append(f"The run took the CPU: {SILENT_DRIVER}; {SILENT_DRIVER_REMEDY}.")
        return gpus

    def free_kind(self, taken: Container[str], preferred: str) -> list[Gpu]:
        """The GPUs of a kind that has one free now, or none. `taken` are those of earlier runs."""
        now = self.reread([gpu for gpu in self.usable if gpu.uuid not in taken]).values()
        free = devices.one_kind([gpu for gpu in now if not self.reason_to_wait(gpu)], preferred)
        return [gpu for gpu in self.usable if free and gpu.name == free[0].name]

    def note_left_out(self, kept: Gpu | None) -> None:
        """Name the GPUs of other kinds than the one that the run has taken."""
        if others := [str(gpu) for gpu in self.usable if not kept or gpu.name != kept.name]:
            self.notes.append(
                f"A run keeps to one kind of device, so this one left out {listed(others)}."
            )

    def retire(self, gpu: Gpu, error: str) -> None:
        self.usable = [each for each in self.usable if each.uuid != gpu.uuid]
        mend = remedy(gpu, devices.torch_cuda_version(), error)
        cause = f"{error.rstrip('.')}. To mend it, {mend}."
        alike = self._faults.setdefault(cause, [])
        # A driver that is too old fails every card in the same way, which is said once.
        self.notes.append(
            f"{gpu} could not be used" + (f", like {alike[0].label}." if alike else f": {cause}")
        )
        alike.append(gpu)

    def reread(self, gpus: list[Gpu]) -> dict[str, Gpu]:
        """The present state of these GPUs, by UUID. One that is gone seems free, and so fails."""
        now = {gpu.uuid: gpu for gpu in devices.present_gpus()} if gpus else {}
        return {x.uuid: now.get(x.uuid) or Gpu(x.label, x.uuid, x.name, 0, 0, 0) for x in gpus}

    def reason_to_wait(self, gpu: Gpu) -> str:
        """Say how others are in the way on a GPU that has none of this run's workers, if so."""
        if self._is_named:
            return sharing.no_room(gpu)
        if reason := sharing.busy(gpu):
            self._last_busy[gpu.uuid] = time.monotonic(), reason
            return reason
        at, reason = self._last_busy.get(gpu.uuid, (0.0, ""))
        return reason if time.monotonic() - at < QUIET_SECONDS else ""

    def is_crowded(self, gpu: Gpu) -> bool:
        """Whether others have taken so much of a GPU that the run would now wait for it."""
        now = self.reread([gpu])[gpu.uuid]
        return bool(sharing.no_room(now) if self._is_named else sharing.filled(now))

    def _of_needed_kind(self, commitments: Commitments) -> list[Gpu]:
        kind = commitments.kind
        gpus = [gpu for gpu in self.usable if gpu.name == kind]
        if gpus or (kind == CPU and not self._device.startswith("cuda")):
            return gpus
        raise commitments.refusal(self._why())

    def _why(self) -> str:
        return " ".join(
            f"{listed([*map(str, gpus)])}: {cause}" for cause, gpus in self._faults.items()
        )


def _driver_is_silent() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and not devices.present_gpus() and has_nvidia_card()
