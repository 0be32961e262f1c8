"""How Numba compiles the CPU kernels, and where it keeps them."""

import numpy as np
from numba import config, njit
from numpy.typing import NDArray

from engine.base.cache import cache_root

Floats = NDArray[np.float32]

config.CACHE_DIR = str(cache_root() / "kernels")  # type: ignore[attr-defined]
compiled = njit(cache=True, error_model="numpy", fastmath={"contract"})
