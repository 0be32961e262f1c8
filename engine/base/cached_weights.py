"""Checking downloaded weights that have no manifest, by what their own formats can tell."""

import json
from pathlib import Path
from typing import Literal

Soundness = Literal["sound", "plausible", "unsound"]
"""Only a format with checksums can show that a file is sound."""

DOWNLOADS = ({"weights.safetensors"}, {"weights.pyth"}, {"weights.pth", "statistics.json"})
"""The sets of files that a whole download can consist of."""
TORCH_PICKLE = b"\x80\x02\x8a\x0a"
"""The first bytes of a file in torch's legacy format. The current format is a zip archive."""


def check_weights(entry: Path) -> Soundness:
    """Check the weights in a cache entry. One that holds anything else is unsound."""
    try:
        names = {path.name for path in entry.iterdir()}
        if names not in DOWNLOADS:
            return "unsound"
        if "statistics.json" in names:
            json.loads((entry / "statistics.json").read_bytes())
        return _check_file(next(entry.glob("weights.*")))
    except Exception:  # Each format has its own errors.
        return "unsound"


def _check_file(path: Path) -> Soundness:
    import zipfile

    from safetensors import safe_open

    if path.suffix == ".safetensors":
        with safe_open(path, "numpy"):
            return "plausible"
    with path.open("rb") as file:
        if file.read(len(TORCH_PICKLE)) == TORCH_PICKLE:
            return "plausible"
    with zipfile.ZipFile(path) as archive:
        return "unsound" if archive.testzip() else "sound"
