"""`needle`: synthetic videos of a needle passed through six holes, with the phases of ATLAS.

Each video has its own pace, camera and light. The needle strays to other holes, a hand covers the
view and the lamp flares, so that a clip alone can mislead where its neighbours do not.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from engine.records.segments import Labels

NAME = "needle"
VERSION = 1
"""This is part of the cache key and the fingerprint. Raise it when the pictures change."""

PHASES = (
    "Video Start",
    "Task Start",
    *(f"Hole {number}" for number in range(1, 7)),
    "Task End",
    "Video Stop",
)
VIDEOS = {"train": 24, "val": 5, "test": 7}
FPS = 5.0
SIZE = 64

_TYPICAL_SECONDS = np.array([2.5, 2.5, 4, 4, 4, 4, 4, 4, 2.5, 2.5])
_FIRST_HOLE = 2
# Points are complex numbers, and the picture spans -1 to 1 on both axes.
_HOLES = 0.55 * np.exp(2j * np.pi * np.arange(6) / 6)
_HOLE_COLOURS = (
    np.array([(8, 2, 2), (8, 7, 1), (2, 7, 2), (1, 7, 8), (2, 3, 9), (8, 2, 8)], dtype=np.float32)
    / 10
)
_NEEDLE_REST = np.array([-2.2, -0.12, *_HOLES, 0.12, 2.2])


def video_name(number: int) -> str:
    return f"synthetic{number + 1:02}"


def video_number(name: str) -> int:
    return int(name.removeprefix("synthetic")) - 1


def labels(number: int, fps: float) -> Labels:
    random = np.random.default_rng([VERSION, number])
    pace = random.uniform(0.8, 1.25)
    ends = np.cumsum(_TYPICAL_SECONDS * pace * random.lognormal(0, 0.3, len(PHASES)))
    return ends.searchsorted(np.arange(0, ends[-1], 1 / fps), "right")


def render(number: int, fps: float, size: int) -> Iterator[NDArray[np.uint8]]:
    """Yield the frames of one video, each of shape (size, size, 3)."""
    random = np.random.default_rng([VERSION, number, 1])
    phases = labels(number, fps)
    needle = _needle_path(random, phases, fps)
    covered = _episodes(random, len(phases), fps, every=7, lasting=0.7)
    flaring = _episodes(random, len(phases), fps, every=12, lasting=0.4)

    axis = np.linspace(-1, 1, size, dtype=np.float32)
    camera = random.uniform(0.9, 1.1) * np.exp(1j * random.normal(0, 0.12))
    board = (axis + 1j * axis[:, None]) * camera + _scatter(random, 0.05)
    cloth = random.uniform(0.2, 0.35, 3)
    light = random.uniform(0.8, 1.15)

    for frame, phase in enumerate(phases):
        points = board + _scatter(random, 0.015)
        picture = np.full((size, size, 3), cloth, dtype=np.float32)
        for hole, colour in zip(_HOLES, _HOLE_COLOURS, strict=True):
            _paint(picture, np.abs(points - hole), 0.2, colour)
        if phase >= _FIRST_HOLE + len(_HOLES):  # the thread is pulled tight at the end
            _paint(picture, np.abs(np.abs(points) - 0.55), 0.06, (0.02, 0.02, 0.02))
        _paint(picture, np.abs(np.abs(points - needle[frame]) - 0.24), 0.09, (1, 1, 1))
        if covered[frame]:
            hand = needle[frame] + _scatter(random, 0.1)
            _paint(picture, np.abs(points - hand), 0.7, (0.75, 0.55, 0.45))

        picture *= light * (2.5 if flaring[frame] else random.normal(1, 0.04))
        picture += 0.06 * random.standard_normal(picture.shape, dtype=np.float32)
        yield (255 * picture.clip(0, 1)).astype(np.uint8)


def _needle_path(random: np.random.Generator, phases: Labels, fps: float) -> NDArray:
    """Return the needle's shaky path towards its phase's place, or at times another hole."""
    straying = _episodes(random, len(phases), fps, every=5, lasting=0.5)
    pull = 1 - np.exp(-8 / fps)
    path = np.empty(len(phases), dtype=np.complex128)
    place = detour = _NEEDLE_REST[0]
    for frame, phase in enumerate(phases):
        at_work = 0 < phase < len(PHASES) - 1
        if not straying[frame]:
            detour = random.choice(_HOLES)
        target = detour if straying[frame] and at_work else _NEEDLE_REST[phase]
        place += pull * (target - place)
        path[frame] = place + _scatter(random, 0.06)
    return path


def _episodes(
    random: np.random.Generator, frames: int, fps: float, every: float, lasting: float
) -> NDArray[np.bool_]:
    """Mark the frames of an event that recurs about `every` seconds and lasts `lasting`."""
    during = np.zeros(frames, dtype=bool)
    for start in np.flatnonzero(random.random(frames) < 1 / (every * fps)):
        during[start : start + 1 + int(random.uniform(0.5, 1.5) * lasting * fps)] = True
    return during


def _scatter(random: np.random.Generator, spread: float) -> complex:
    return complex(*random.normal(0, spread, 2))


def _paint(picture: NDArray, distance: NDArray, radius: float, colour: object) -> None:
    """Colour what lies within `radius`, with a soft edge."""
    cover = np.clip((radius - distance) / 0.05 + 0.5, 0, 1)[..., None]
    picture += cover * (np.asarray(colour) - picture)
