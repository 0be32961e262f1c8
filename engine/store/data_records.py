"""What a run stores about its data."""

from engine.store.base import Record


class DataInfo(Record):
    video: bool
    synthetic: bool = False
    classes: list[str]
    shape: list[int]
    """Of one input: (C, H, W), or (C, T, H, W) for a clip."""
    counts: dict[str, int]
    """Images, or labelled frames, in `train`, `val` and `test`."""
    mean: list[float]
    std: list[float]
    """By channel, of pixels scaled to [0, 1]. Networks see (pixel - mean) / std."""
    fingerprint: str
