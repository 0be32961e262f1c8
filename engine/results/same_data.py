"""Whether two runs were tested on the same data, so that their scores can be compared."""

from engine.records.run import Run
from engine.spec.names import SOURCES


def same_test_data(a: Run, b: Run) -> bool | None:
    """Whether both have the same test examples and labels, or None if their records cannot tell."""
    if a.data is None or b.data is None:
        return None
    if a.data.test_fingerprint and b.data.test_fingerprint:
        return a.data.test_fingerprint == b.data.test_fingerprint

    # A run of hsx 0.1 has only a fingerprint of all its data, at the size that it trained at.
    if (a.spec.is_video, a.data.counts["test"]) != (b.spec.is_video, b.data.counts["test"]):
        return False
    if set(a.data.classes).isdisjoint(b.data.classes) or _test_phases(a) != _test_phases(b):
        return False
    if a.spec.data.source in SOURCES and b.spec.data.source in SOURCES:
        return a.spec.data.source == b.spec.data.source
    if a.data.fingerprint == b.data.fingerprint:
        return a.data.classes == b.data.classes
    return None


def same_test_order(a: Run, b: Run) -> bool:
    """Whether runs with the same test data are known to list it in the same order.

    The fingerprint of the test data ignores the order, which follows the names of the files.
    """
    assert a.data
    assert b.data
    if a.data.partition != b.data.partition:
        return False
    if a.spec.is_video:
        return _test_videos(a) == _test_videos(b)
    is_built_in = a.spec.data.source in SOURCES and a.spec.data.source == b.spec.data.source
    return is_built_in or a.data.fingerprint == b.data.fingerprint


def _test_videos(run: Run) -> list[tuple[str, int]]:
    return [(video.name, video.frames) for video in run.videos.values() if video.split == "test"]


def _test_phases(run: Run) -> list[list[tuple[int, int, str]]]:
    assert run.data
    return sorted(
        [(start, end, run.data.classes[phase]) for start, end, phase in video.truth]
        for video in run.videos.values()
        if video.split == "test"
    )
