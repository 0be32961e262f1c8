"""Reading what a weights file that hsx exported says about its network."""

import json
from pathlib import Path
from typing import Any

from engine.store.weights import read_metadata


def stated(path: Path, key: str) -> Any:
    """The value in the file's metadata, or None if some other program wrote the file."""
    try:
        return json.loads((read_metadata(path) or {})[key])
    except (OSError, KeyError, ValueError):
        return None
