"""Store each video's features in the cache as float32 rows, one for each sampled frame."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from engine.base.cache import OnProgress, cache_root, cached, stamp
from engine.data.faults import Faults
from engine.data.videos.decoding import DIGEST, FRAMES, require_bytes, sample
from engine.data.videos.feature_files import FeatureFile

FEATURES_VERSION = 1
"""This is part of the names of cached features. Raise it when their reading changes."""
VALUE = np.dtype(np.float32)


def cache_features(files: Sequence[FeatureFile], fps: float, progress: OnProgress) -> list[Path]:
    """Return each file's cache entry with its `FRAMES` and `DIGEST`."""
    keys = {one: _key(one, fps) for one in files}
    missing = [one for one in files if not (cache_root() / keys[one]).is_dir()]
    values = sum(len(sample(one, fps)) * one.width for one in missing)
    require_bytes(values * VALUE.itemsize, "the features", "phases.fps")
    entries, faults = [], Faults()
    for done, one in enumerate(files, 1):
        with faults.collecting():
            entries.append(cached(keys[one], partial(_write, one, fps)))
        progress("reading features", done, len(files))
    faults.raise_any()
    return entries


def _key(file: FeatureFile, fps: float) -> str:
    reading = file.fps, fps, file.axis, file.clock.frames, FEATURES_VERSION
    return f"given-features/{stamp(file.files, *reading)}"


def _write(file: FeatureFile, fps: float, folder: Path) -> None:
    wanted = sample(file, fps)
    header = {"descr": VALUE.str, "fortran_order": False, "shape": (len(wanted), file.width)}
    # The digest is of the values, so that a copy is known in another type or order too.
    digest = hashlib.sha256()
    with (folder / FRAMES).open("wb") as out:
        np.lib.format.write_array_header_1_0(out, header)
        for block, rows in file.blocks(wanted):
            digest.update(block.data)
            out.write(rows.data)
    (folder / DIGEST).write_text(digest.hexdigest()[:20])
