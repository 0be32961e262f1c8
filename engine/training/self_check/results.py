"""What the self-check finds. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Literal

NETWORKS = ("resnet18", "x3d", "blocks")
NO_REWRITES = "train.rewrites=false"
FULL_PRECISION = "train.precision=fp32"

Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    network: str
    path: str
    status: Status
    detail: str
    turn_off: str | None = None
    """The setting that avoids this path."""
    plain_ms: float | None = None
    """The time of a training step without the path, and `fast_ms` that with it."""
    fast_ms: float | None = None
