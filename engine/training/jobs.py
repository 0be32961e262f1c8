"""What a coordinator hands to a worker, and what a worker has to work with. Free of torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from engine.data.partition import Partition
from engine.records.config import TrialConfig
from engine.records.events import Event

CHECKPOINT = "checkpoint.safetensors"
FOLDS = "folds.safetensors"
WEIGHTS = "weights.safetensors"
PROBABILITIES = "probabilities.npz"
PREDICTIONS = "predictions.npz"
INT8_GRAPH = "int8.onnx"
UNFINISHED = (CHECKPOINT, FOLDS)
"""The files from which a trial continues."""


@dataclass(frozen=True)
class InputFiles:
    """The paths of the data, weights and code that a config names by their digests."""

    entry: Path
    """The cache entry of the decoded data."""
    partition: Partition
    weights: dict[str, Path] = field(default_factory=dict)
    """The starting weights by model name. A model that starts from scratch has none."""
    copies: dict[str, Path] = field(default_factory=dict)
    """The run's copy of each of the user's files that its spec names."""


@dataclass(frozen=True)
class TrialJob:
    id: str
    config: TrialConfig
    files: InputFiles
    keeps_weights: bool = True


@dataclass(frozen=True)
class LatencyJob:
    """A job that times each of several networks beside the first, which is their reference."""

    id: str
    configs: dict[str, TrialConfig]
    files: InputFiles

    @property
    def config(self) -> TrialConfig:
        """The first config, whose threads they all share."""
        return next(iter(self.configs.values()))


Job = TrialJob | LatencyJob


@dataclass(frozen=True)
class WorkerContext:
    folder: Path
    """The trial's own folder."""
    device: str
    """The device as torch names it in this process."""
    device_label: str
    """The device as the user names it, such as `cuda:1`."""
    send: Callable[[Event], None]
    saved: Callable[[str], None] = lambda name: None
    """It gets the name of each complete file in `folder`, so that Ray can send the file home."""
