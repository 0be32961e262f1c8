"""Checking downloaded weights that have no manifest, by what their own formats can tell."""

import json
from pathlib import Path

DOWNLOADS = ({"weights.safetensors"}, {"weights.pyth"}, {"weights.pth", "statistics.json"})
"""The sets of files that a whole download can consist of."""
TORCH_PICKLE = b"\x80\x02\x8a\x0a"
"""How a file begins in the older of torch's two formats, which has no length or checksum."""


def holds_whole_weights(entry: Path) -> bool:
    try:
        paths = list(entry.iterdir())
        if {path.name for path in paths} not in DOWNLOADS:
            return False
        return all(map(_is_whole, paths))
    except Exception:  # Each format has its own errors.
        return False


def _is_whole(path: Path) -> bool:
    import zipfile

    from safetensors import safe_open

    if path.suffix == ".json":
        return bool(json.loads(path.read_bytes()))
    if path.suffix == ".safetensors":
        with safe_open(path, "numpy") as file:
            return bool(file.keys())
    with path.open("rb") as pickled:
        if pickled.read(len(TORCH_PICKLE)) == TORCH_PICKLE:
            return True
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
