"""What a coordinator hands to a worker, and what a worker has to work with. Free of torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from engine.records.data import DataInfo
from engine.records.events import Event
from engine.records.run import Network
from engine.spec import Spec

CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
PROBABILITIES = "probabilities.npz"


@dataclass(frozen=True)
class RunInputs:
    """The prepared data and starting weights that all jobs of a run share."""

    data: DataInfo
    entry: Path
    """The data's cache entry."""
    weights: dict[str, Path] = field(default_factory=dict)
    """By model name. A model that starts from scratch has none."""
    copies: dict[str, Path] = field(default_factory=dict)
    """Where the run keeps each of the user's files that its spec names."""


@dataclass(frozen=True)
class TrialJob:
    """Train one network with one seed. `id` is the trial's."""

    id: str
    spec: Spec
    inputs: RunInputs
    network: Network
    seed: int
    candidate: bool = False
    """A search's candidate: it never sees test data, keeps no weights, and has its objectives
    measured."""


@dataclass(frozen=True)
class LatencyJob:
    """Time several networks in turn."""

    id: str
    spec: Spec
    inputs: RunInputs
    networks: dict[str, Network]


Job = TrialJob | LatencyJob


@dataclass(frozen=True)
class WorkerContext:
    folder: Path
    """The trial's own."""
    device: str
    """As torch names it in this process."""
    device_label: str
    """As the user names it: `cpu`, `cuda:1`."""
    send: Callable[[Event], None]
    saved: Callable[[str], None] = lambda name: None
    """Hears the name of each file that is complete in `folder`, so that it can be sent home."""
