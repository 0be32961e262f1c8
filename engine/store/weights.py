"""Looking into a stored file of weights, without torch."""

from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open


def is_damaged(weights: Path) -> bool:
    return weights.is_file() and read_metadata(weights) is None


def read_metadata(weights: Path) -> dict[str, str] | None:
    with suppress(SafetensorError, FileNotFoundError), safe_open(weights, "numpy") as file:
        return file.metadata() or {}
    return None
