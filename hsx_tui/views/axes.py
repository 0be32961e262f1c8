"""Round values for the ticks of an axis."""

import math


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """Choose up to `most` multiples of 1, 2 or 5 times a power of ten, within the range."""
    if not (high > low and math.isfinite(high - low)):
        return [low] if math.isfinite(low) else []
    power = 10.0 ** math.floor(math.log10((high - low) / max(1, most)))
    finer: list[float] = []
    for step in (power * factor for factor in (1, 2, 5, 10, 20, 50)):
        multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        ticks = [float(f"{multiple * step:.12g}") for multiple in multiples]
        if len(ticks) <= most:
            break
        finer = ticks
    if len(ticks) < 2 and finer and most >= 3:  # One tick alone gives no scale.
        return sorted({finer[0], *ticks, finer[-1]})
    return ticks
