"""Round values for the ticks of a log axis, in the terminal and in the report."""

import math
from collections.abc import Iterator

FACTORS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3))
"""Each divides a decade into nearly equal ratios."""
DECADES_A_STEP = (1, 2, 3, 5, 10, 20, 50, 100)


def log_ticks(low: float, high: float) -> Iterator[list[float]]:
    """Yield ever sparser lists of ticks. Each reaches to `low` and `high`, or beyond them."""
    for factors, step in [*((each, 1) for each in FACTORS), *(((1,), n) for n in DECADES_A_STEP)]:
        first, last = math.floor(math.log10(low) / step), math.ceil(math.log10(high) / step)
        yield [float(f"{factor}e{n * step}") for n in range(first, last + 1) for factor in factors]
