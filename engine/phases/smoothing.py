"""The simple moving average (SMA) of one video's probabilities."""

import numpy as np

from engine.records.segments import Probabilities


def moving_average(probabilities: Probabilities, window: int, causal: bool) -> Probabilities:
    """Each frame's mean over `window` frames, cut at the video's ends.

    A causal window ends at its frame; a centred one starts `window // 2` frames before it.
    Differences of a running sum make the time independent of the window.
    """
    frames, phases = probabilities.shape
    if window == 1:
        return probabilities
    window = min(window, 2 * frames)  # from there on, a wider window covers nothing more
    sums = np.zeros((frames + 1, phases))
    np.cumsum(probabilities, axis=0, dtype=np.float64, out=sums[1:])

    first = np.arange(frames) - (window - 1 if causal else window // 2)
    starts = np.maximum(first, 0)
    stops = np.minimum(first + window, frames)
    return (sums[stops] - sums[starts]) / (stops - starts)[:, None]
