"""The ways to turn one video's probabilities into phases, and their names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

import numpy as np

from engine.base.errors import BadInput
from engine.phases.smoothing import RunningSums
from engine.phases.viterbi import Transitions, viterbi_paths
from engine.records.segments import Labels, Probabilities

Method = Literal["raw", "centred", "causal", "viterbi"]

BATCH_CELLS = 500_000
"""Videos are decoded together up to this many probabilities, which bounds the memory."""


@dataclass(frozen=True)
class Decoder:
    method: Method
    window: int = 1
    strict: bool = False
    """Whether Viterbi holds every video to the order of the training videos."""

    @classmethod
    def smoothing(cls, window: int, causal: bool = False) -> Self:
        if window == 1:
            return cls("raw")
        return cls("causal" if causal else "centred", window)

    @classmethod
    def named(cls, name: str) -> Self:
        """The decoder of that `name`. A window of one frame is the same as `raw`."""
        if name in ("raw", "viterbi"):
            return cls(cast(Method, name))
        if match := re.fullmatch(r"(centred|causal)_w([1-9][0-9]{0,99})", name):
            return cls.smoothing(int(match[2]), causal=match[1] == "causal")
        raise BadInput(
            f"there is no decoder '{name}'; choose raw, centred_wN, causal_wN or viterbi, "
            "where N is a window of 1 or more frames, as in centred_w8"
        )

    @property
    def name(self) -> str:
        """The name in records and options, such as `raw`, `centred_w4` or `viterbi`."""
        return self.method if self.window == 1 else f"{self.method}_w{self.window}"

    def describe(self, fps: float | None = None) -> str:
        """Describe the decoder for a reader, as in `centred w=8 (0.8 s)`."""
        if self.window == 1:
            return "Viterbi" if self.method == "viterbi" else "raw"
        seconds = f" ({self.window / fps:.3g} s)" if fps else ""
        return f"{self.method} w={self.window}{seconds}"

    def decode(
        self, probabilities: Probabilities, transitions: Transitions | None = None
    ) -> Labels:
        return decode_videos([probabilities], [self], transitions)[self][0]


RAW = Decoder("raw")
VITERBI = Decoder("viterbi")


def decode_videos(
    videos: Sequence[Probabilities], decoders: Sequence[Decoder], transitions: Transitions | None
) -> dict[Decoder, list[Labels]]:
    """Each decoder's labels for each video. No video's labels depend on another video."""
    found: dict[Decoder, dict[int, Labels]] = {decoder: {} for decoder in decoders}
    for places in _batches(videos):
        batch, sums = [videos[place] for place in places], None
        for decoder in decoders:
            if decoder.method == "viterbi":
                assert transitions is not None
                labels = viterbi_paths(batch, transitions, decoder.strict)
            elif decoder.window == 1:
                labels = [video.argmax(axis=1) for video in batch]
            else:
                sums = sums or RunningSums(batch)
                joined = sums.means(decoder.window, decoder.method == "causal").argmax(axis=1)
                labels = np.split(joined, np.cumsum([len(video) for video in batch])[:-1])
            found[decoder].update(zip(places, labels, strict=True))
    return {decoder: [own[place] for place in sorted(own)] for decoder, own in found.items()}


def _batches(videos: Sequence[Probabilities]) -> Iterator[list[int]]:
    """The places of videos that are at least half as long as the longest among them."""
    batch: list[int] = []
    for place in sorted(range(len(videos)), key=lambda place: -len(videos[place])):
        longest = videos[batch[0] if batch else place].size
        if batch and (longest * (len(batch) + 1) > BATCH_CELLS or longest > 2 * videos[place].size):
            yield batch
            batch = []
        batch.append(place)
    if batch:
        yield batch


def candidates(windows: Iterable[int], online: bool = False, strict: bool = False) -> list[Decoder]:
    """The decoders of a sweep, simplest first. With `online`, only those that never read ahead."""
    wide = sorted(set(windows) - {1})
    causal = [Decoder("causal", window) for window in wide]
    if online:
        return [RAW, *causal]
    return [
        RAW,
        *(Decoder("centred", window) for window in wide),
        *causal,
        replace(VITERBI, strict=strict),
    ]
