"""Checking the compiled kernels that Numba keeps in the cache. It fails on a damaged one."""

import logging
import pickletools
from collections import deque
from contextlib import suppress
from pathlib import Path

from engine.base.cache import cache_root

log = logging.getLogger(__name__)

PICKLES_IN_A_FILE = {".nbi": 2, ".nbc": 1}


def discard_damaged_kernels() -> None:
    for path in (cache_root() / "kernels").glob("*/*.nb[ic]"):
        with suppress(OSError):  # Another worker may be doing the same.
            if not _is_whole(path):
                path.unlink()
                log.warning("%s is damaged; its kernel is compiled again", path)


def _is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            for _ in range(PICKLES_IN_A_FILE[path.suffix]):
                deque(pickletools.genops(file), maxlen=0)
        except (ValueError, MemoryError, OverflowError):
            return False
        return not file.read(1)
