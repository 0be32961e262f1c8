"""The state of a trial at the end of an epoch: all that it takes to continue bit for bit."""

import json
import logging
import os
import re
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from engine.base.errors import BadInput, describe_error
from engine.base.files import replacing
from engine.records.run import Epoch
from engine.training.jobs import CHECKPOINT, WorkerContext

log = logging.getLogger(__name__)

State = dict[str, Tensor]

INTERVAL_VARIABLE = "HSX_CHECKPOINT_SECONDS"
SECONDS_BETWEEN_CHECKPOINTS = 30


@dataclass
class Checkpoint:
    epochs: list[Epoch] = field(default_factory=list)
    model: State = field(default_factory=dict)
    optimiser: State = field(default_factory=dict)
    """It includes the loss scale and the average of the weights, if there are any."""
    best: State = field(default_factory=dict)
    """The model at its best epoch so far. It is the very same object as `model` if that is now."""
    setting: str = ""
    """What the tensors' layout depends on. A checkpoint from another setting is of no use."""


def copy_on_device(state: State) -> State:
    """A copy that later steps leave alone. Nothing waits for it."""
    return {name: x.clone(memory_format=torch.contiguous_format) for name, x in state.items()}


def snapshot(state: State) -> State:
    """A copy in host memory that later steps leave alone. It waits for the device only once."""
    copies = {
        name: tensor.detach().to(
            "cpu", non_blocking=True, copy=True, memory_format=torch.contiguous_format
        )
        for name, tensor in state.items()
    }
    for device in {tensor.device for tensor in state.values() if tensor.is_cuda}:
        torch.cuda.synchronize(device)
    return copies


def write_tensors(path: Path, tensors: State, about: dict[str, str] | None = None) -> None:
    """Straight from the tensors: a file's bytes built in memory would set a trial's peak."""
    with replacing(path) as aside:
        aside.touch()
        usual_mode = aside.stat().st_mode  # safetensors makes a file that only its owner can read
        try:
            safetensors.torch.save_file(tensors, aside, about)
        except safetensors.SafetensorError as error:
            if found := re.search(r"os error (\d+)", str(error)):  # such as a full disk
                raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
            raise
        aside.chmod(usual_mode)


def read_checkpoint(context: WorkerContext) -> Checkpoint:
    """The trial's checkpoint, or an empty one if it has none or a damaged one."""
    path = context.folder / CHECKPOINT
    if not path.exists():
        return Checkpoint()
    try:
        return _read(path)
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        log.warning("%s is damaged (%s); its trial starts again", path, describe_error(error))
        return Checkpoint()


def write_checked(path: Path, tensors: State, about: dict[str, str]) -> None:
    write_tensors(path, tensors, about | {"checksum": _checksum(tensors, about)})


def read_checked(path: Path) -> tuple[State, dict[str, str]]:
    with safetensors.safe_open(path, "pt") as file:
        about = dict(file.metadata())
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 - not a dict
    if "checksum" in about and about.pop("checksum") != _checksum(tensors, about):
        raise ValueError("its checksum differs")
    return tensors, about


def _read(path: Path) -> Checkpoint:
    tensors, about = read_checked(path)
    parts: dict[str, State] = {"model": {}, "optimiser": {}, "best": {}}
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        parts[part][name] = tensor
    epochs = [Epoch(**epoch) for epoch in json.loads(about["epochs"])]
    best = parts["best"] or parts["model"]
    return Checkpoint(epochs, parts["model"], parts["optimiser"], best, about["setting"])


def _checksum(tensors: State, about: dict[str, str]) -> str:
    """The file format notices a wrong length, but not wrong bytes."""
    checksum = zlib.crc32(json.dumps(about, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            flat = tensor.as_strided([tensor.numel()], [1])
            checksum = zlib.crc32(flat.view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"


class CheckpointTimer:
    """Spaces checkpoints by time, since an epoch may take less time than writing one."""

    def __init__(self, clock: Callable[[], float]) -> None:
        given = os.environ.get(INTERVAL_VARIABLE) or str(SECONDS_BETWEEN_CHECKPOINTS)
        if not re.fullmatch(r"\d+(\.\d+)?", given):
            raise BadInput(f"{INTERVAL_VARIABLE} should be a number of seconds, not '{given}'")
        self._interval, self._clock = float(given), clock
        self._saved = self._epoch_began = clock()

    def is_due(self) -> bool:
        """Ask at each epoch's end. One is due if another such epoch would overrun the interval."""
        now = self._clock()
        next_chance, self._epoch_began = now + (now - self._epoch_began), now
        if next_chance - self._saved < self._interval:
            return False
        self._saved = now
        return True


class CheckpointWriter:
    """Writes in the background, so that training does not wait for the disk."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def write(self, checkpoint: Checkpoint) -> None:
        self._finish()
        self._writing = self._thread.submit(self._write, checkpoint)

    def close(self) -> None:
        self._thread.shutdown()
        self._finish()

    def _finish(self) -> None:
        """Wait for the last write, and raise its error if it had one."""
        if self._writing:
            self._writing.result()

    def _write(self, checkpoint: Checkpoint) -> None:
        parts = {"model": checkpoint.model, "optimiser": checkpoint.optimiser}
        if checkpoint.best is not checkpoint.model:
            parts["best"] = checkpoint.best
        tensors = {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}
        epochs = json.dumps([epoch.model_dump() for epoch in checkpoint.epochs])
        about = {"epochs": epochs, "setting": checkpoint.setting}
        write_checked(self._context.folder / CHECKPOINT, tensors, about)
        self._context.saved(CHECKPOINT)
