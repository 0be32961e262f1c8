"""Numba's settings for all CPU kernels. What it compiles is kept in the cache."""

from numba import config, njit

from engine.base.cache import cache_root

config.CACHE_DIR = str(cache_root() / "kernels")  # type: ignore[attr-defined]
compiled = njit(cache=True, error_model="numpy", fastmath={"contract"})
