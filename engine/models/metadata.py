"""Reading what a weights file that hsx exported says about its network."""

import json
from pathlib import Path
from typing import Any


def stated(path: Path, key: str) -> Any:
    """The value in the file's metadata, or None if some other program wrote the file."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return json.loads((file.metadata() or {})[key])
    except (SafetensorError, OSError, KeyError, ValueError):
        return None
