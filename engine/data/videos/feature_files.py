"""One video's features on disk: which axis is time, and the rows at a run's rate."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.base.errors import BadInput
from engine.base.text import counted
from engine.data.faults import Faults
from engine.data.labels.clock import SLACK_FRAMES, Clock
from engine.data.videos.arrays import StoredMatrix, read_matrix
from engine.data.videos.decoding import sample
from engine.data.videos.video_file import VIDEO_SUFFIXES, TimedFile, visible_entries
from engine.spec.names import ARRAY_SUFFIXES

SUFFIX = ".npy"
LAYOUTS = ("features × frames", "frames × features")
"""These name the two layouts, by the axis of the features."""
SMALL_GAP = 0.02
"""Features and labels may differ in length by this share, as extractors drop frames at the end."""


@dataclass(frozen=True, eq=False)
class FeatureFile(TimedFile):
    """Its clock counts the frames in use, which may be a few less than are stored."""

    matrix: StoredMatrix
    axis: int
    """This is the axis of the features. The other is time."""

    @property
    def width(self) -> int:
        return self.matrix.shape[self.axis]

    def blocks(self, wanted: NDArray[np.intp]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each block of rows, with those of them that are `wanted`, which never falls."""
        start = 0
        for block in self.matrix.blocks(self.axis):
            first, last = wanted.searchsorted([start, start + len(block)])
            yield block, block[wanted[first:last] - start]
            start += len(block)


class SampledFeatures(NamedTuple):
    values: NDArray[np.float32]
    """(frames, width)"""
    numbers: NDArray[np.intp]
    """This holds each row's number in the file, from 0."""
    file: FeatureFile


def read_features(
    path: Path, width: int, fps: float, folder_fps: float | None = None, axis: int | None = None
) -> SampledFeatures:
    """Read a file as a run read its own. The run's `axis` is needed only for a square array."""
    _require_npy(path)
    matrix = read_matrix(path.absolute())
    axes = [each for each in (0, 1) if matrix.shape[each] == width]
    if not axes:
        raise BadInput(
            f"{path}: is {matrix.shape_text}, but the network takes {counted(width, 'feature')} "
            "a frame; extract them as those of the run were"
        )
    if axes[1:] and axis is None:
        raise BadInput(f"{path}: is square, so either axis could be time; drop its last frame")
    file = _feature_file(matrix, axis if axis in axes else axes[0], folder_fps)
    numbers = sample(file, fps)
    return SampledFeatures(np.concatenate([x for _, x in file.blocks(numbers)]), numbers, file)


def find_features(folder: Path) -> dict[str, Path]:
    """Return each video's file. One of another kind is kept, so that its reading names it."""
    if not folder.is_dir():
        raise BadInput(f"{folder}: no such folder, and model.backbone = none reads it")
    found: dict[str, Path] = {}
    for path in sorted(visible_entries(folder), key=lambda x: x.suffix.lower() != SUFFIX):
        if path.suffix.lower() in ARRAY_SUFFIXES:
            video = Path(path.stem)  # Extractors often write `case01.mp4.npy`.
            name = video.stem if video.suffix.lower() in VIDEO_SUFFIXES else video.name
            if found.setdefault(name, path) != path and path.suffix.lower() == SUFFIX:
                raise BadInput(f"{path}: has the same name as {found[name].name}; rename one")
    if not found:
        raise BadInput(f"{folder}: holds no features; put a {SUFFIX} file for each video in it")
    return found


def inspect_features(
    paths: Mapping[str, Path], labelled: Mapping[str, float], fps: float | None, faults: Faults
) -> dict[str, FeatureFile]:
    """Return the files that can be used. `labelled` has the frames that the labels span."""
    matrices = {}
    for name, path in paths.items():
        with faults.collecting():
            _require_npy(path)
            matrices[name] = read_matrix(path.absolute())
    files = {}
    with faults.collecting():
        axis, width = _shared_layout(matrices, labelled) if matrices else (0, 0)
        for name, matrix in matrices.items():
            if (own := _axis_of(matrix, axis, width)) is not None:
                files[name] = _feature_file(matrix, own, fps)
                continue
            way_out = "transpose it" if width in matrix.shape else "extract all in the same way"
            faults.add(
                f"{matrix.path}: is {matrix.shape_text}, but the others are {LAYOUTS[axis]} with "
                f"{counted(width, 'feature')}; {way_out}"
            )
    return files


def is_small_gap(frames: float, other: float) -> bool:
    return abs(frames - other) <= max(SLACK_FRAMES, SMALL_GAP * min(frames, other))


def _require_npy(path: Path) -> None:
    if path.suffix.lower() != SUFFIX:
        raise BadInput(
            f"{path}: hsx reads features only from {SUFFIX} files; load the array, and write it "
            f"with numpy.save('{path.stem}{SUFFIX}', array)"
        )


def _feature_file(matrix: StoredMatrix, axis: int, fps: float | None) -> FeatureFile:
    clock = Clock.steady(matrix.path.name, matrix.shape[1 - axis], fps)
    return FeatureFile(matrix.path, [matrix.path], clock, fps, matrix, axis)


def _axis_of(matrix: StoredMatrix, axis: int, width: int) -> int | None:
    """Return the axis of the features if the file suits the layout. A vector has no layout."""
    axes = (axis, 1 - axis) if 1 in matrix.shape else (axis,)
    return next((each for each in axes if matrix.shape[each] == width), None)


def _shared_layout(
    matrices: Mapping[str, StoredMatrix], labelled: Mapping[str, float]
) -> tuple[int, int]:
    """Return the axis of the features and their number, as most files and labels have them."""
    votes: Counter[tuple[int, int]] = Counter()
    for name, matrix in matrices.items():
        for axis, width in enumerate(matrix.shape):
            votes[axis, width] += 1
            if name in labelled:
                frames = matrix.shape[1 - axis]
                votes[axis, width] += is_small_gap(frames, labelled[name])
                votes[axis, width] += frames == labelled[name]
    (best, most), (_, second) = votes.most_common(2)
    if most > second:
        return best
    first = next(iter(matrices.values()))
    shapes = list(dict.fromkeys(matrix.shape_text for matrix in matrices.values()))
    if shapes[1:]:
        way_out = "save all with the same number of features, on the same axis"
    elif first.shape[0] == first.shape[1]:
        way_out = "drop the last frame of one of them"
    else:
        way_out = (
            "their labels end with neither, so check them, and phases.label_fps and "
            "phases.folder_fps"
        )
    raise BadInput(
        f"{first.path.parent}: the arrays are {', '.join(shapes[:4])}{', …' * bool(shapes[4:])}, "
        f"so either axis could be time; {way_out}"
    )
