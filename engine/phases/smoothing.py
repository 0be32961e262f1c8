"""The simple moving average (SMA) of videos' probabilities."""

from collections.abc import Sequence

import numpy as np

from engine.records.segments import Probabilities


class RunningSums:
    """Each video's own running sum. Its differences give any window in the same time."""

    def __init__(self, videos: Sequence[Probabilities]) -> None:
        lengths = np.array([len(video) for video in videos])
        firsts = np.cumsum(lengths + 1) - (lengths + 1)  # Each video's sums begin with zeros.
        self._sums = np.zeros((lengths.sum() + len(videos), videos[0].shape[1]))
        for first, video in zip(firsts, videos, strict=True):
            own = self._sums[first + 1 : first + 1 + len(video)]
            np.cumsum(video, axis=0, dtype=np.float64, out=own)
        self._rows = np.arange(lengths.sum()) + np.repeat(np.arange(len(videos)), lengths)
        self._firsts, self._lasts = np.repeat(firsts, lengths), np.repeat(firsts + lengths, lengths)

    def means(self, window: int, causal: bool) -> Probabilities:
        """Each frame's mean over `window` frames, cut at its video's ends, for all videos in turn.

        A causal window ends at its frame; a centred one starts `window // 2` frames before it.
        """
        window = min(window, 2 * len(self._rows))  # A wider window covers nothing more.
        first = self._rows - (window - 1 if causal else window // 2)
        starts, stops = np.maximum(first, self._firsts), np.minimum(first + window, self._lasts)
        means = self._sums.take(stops, axis=0)
        means -= self._sums.take(starts, axis=0)
        means /= (stops - starts).astype(np.float64)[:, None]
        return means


def moving_average(probabilities: Probabilities, window: int, causal: bool) -> Probabilities:
    """Smooth one video, as `RunningSums.means` describes."""
    return probabilities if window == 1 else RunningSums([probabilities]).means(window, causal)
