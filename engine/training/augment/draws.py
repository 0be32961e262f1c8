"""The random choices of augmentation, with the distributions of `torchvision.transforms.v2`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from engine.spec import Train

WIDEST_RATIO = 4 / 3
CROP_ATTEMPTS = 10
HUE_TO_JITTER = 0.25
BINS = 31


class Operation(IntEnum):
    IDENTITY = 0
    SHEAR_X = auto()
    SHEAR_Y = auto()
    TRANSLATE_X = auto()
    TRANSLATE_Y = auto()
    ROTATE = auto()
    BRIGHTNESS = auto()
    SATURATION = auto()
    CONTRAST = auto()
    SHARPNESS = auto()
    POSTERIZE = auto()
    SOLARIZE = auto()
    AUTOCONTRAST = auto()
    EQUALIZE = auto()
    HUE = auto()


_JITTERS = np.array([Operation.BRIGHTNESS, Operation.CONTRAST, Operation.SATURATION, Operation.HUE])
_RISING = np.linspace(0, 1, BINS)
_SIGNED = np.concatenate([_RISING, -_RISING])
_TRIVIAL_AMOUNTS = {
    Operation.IDENTITY: 0 * _SIGNED,
    Operation.SHEAR_X: 0.99 * _SIGNED,
    Operation.SHEAR_Y: 0.99 * _SIGNED,
    Operation.TRANSLATE_X: np.trunc(32 * _SIGNED),
    Operation.TRANSLATE_Y: np.trunc(32 * _SIGNED),
    Operation.ROTATE: 135 * _SIGNED,
    Operation.BRIGHTNESS: 0.99 * _SIGNED,
    Operation.SATURATION: 0.99 * _SIGNED,
    Operation.CONTRAST: 0.99 * _SIGNED,
    Operation.SHARPNESS: 0.99 * _SIGNED,
    Operation.POSTERIZE: np.round(8 - 6 * abs(_SIGNED)),
    Operation.SOLARIZE: 1 - abs(_SIGNED),
    Operation.AUTOCONTRAST: 0 * _SIGNED,
    Operation.EQUALIZE: 0 * _SIGNED,
}
"""TrivialAugmentWide's magnitudes, for each bin and sign."""
_TRIVIAL_TABLE = np.stack([_TRIVIAL_AMOUNTS[each] for each in sorted(_TRIVIAL_AMOUNTS)])


@dataclass(frozen=True)
class Edit:
    """One `Operation` for each example, and its amount."""

    operations: NDArray[np.integer]
    amounts: NDArray[np.floating]


def draw_augmentation(
    random: np.random.Generator, count: int, size: Sequence[int], train: Train
) -> np.ndarray:
    """(count, 5) integers: flip, shift down, shift right, and the cutout's top and left.

    `size` is the height and the width.
    """
    shift = np.minimum(train.crop or 0, np.subtract(size, 1))
    flips = random.integers(0, 2, (count, 1)) * bool(train.flip)
    shifts = random.integers(-shift, shift + 1, (count, 2))
    corners = random.integers(0, size, (count, 2)) - train.cutout // 2
    return np.concatenate([flips, shifts, corners], axis=1)


class Draws:
    """An epoch's other draws, batch after batch.

    Each augmentation has its own stream, so turning one on changes no other. An example takes a
    fixed count of numbers from it, so the size of the batches changes nothing but the mixing.
    """

    def __init__(self, train: Train, size: Sequence[int], seed: int, epoch: int) -> None:
        self._train, self._size = train, np.array(size)
        streams = np.random.default_rng([seed, epoch]).spawn(6)
        self._crop, self._trivial, self._jitter, self._mixup, self._cutmix, self._choice = streams

    def crops(self, count: int) -> NDArray[np.integer]:
        """(count, 4): top, left, height and width. It is the whole image if no attempt fits."""
        numbers = self._crop.random((count, CROP_ATTEMPTS + 1, 2))
        attempts, places = numbers[:, :-1], numbers[:, -1]
        least = self._train.resized_crop
        area = least + (1 - least) * attempts[..., 0]
        ratio = WIDEST_RATIO ** (2 * attempts[..., 1] - 1)
        sides = np.round(self._size * np.sqrt(np.stack([area / ratio, area * ratio], axis=-1)))
        fits = ((sides > 0) & (sides <= self._size)).all(axis=-1)
        first = sides[np.arange(count), fits.argmax(axis=1)]
        chosen = np.where(fits.any(axis=1, keepdims=True), first, self._size)
        return np.hstack([places * (self._size - chosen + 1), chosen]).astype(np.int64)

    def edits(self, count: int) -> list[Edit]:
        """TrivialAugment's operation, and then those of the colour jitter in a random order."""
        edits = []
        if self._train.trivial_augment:
            picks = self._trivial.random((count, 2)) * _TRIVIAL_TABLE.shape
            operations, bins = picks.astype(np.int64).T
            edits.append(Edit(operations, _TRIVIAL_TABLE[operations, bins]))
        if strength := self._train.colour_jitter:
            numbers = self._jitter.random((count, 2, len(_JITTERS)))
            amounts = strength * (2 * numbers[:, 0] - 1) * [1, 1, 1, HUE_TO_JITTER]
            for turn in numbers[:, 1].argsort(axis=1).T:
                edits.append(Edit(_JITTERS[turn], amounts[np.arange(count), turn]))
        return edits

    def mix(self) -> NDArray[np.float32]:
        """For a batch: mixup's share of each example, and CutMix's top, left, bottom and right."""
        mixup, cutmix = self._train.mixup or 0.0, self._train.cutmix
        coin, *place = self._choice.random(3)
        # Both are drawn for every batch, to stay in step with a variant that has only one.
        share = self._mixup.beta(mixup, mixup) if mixup else 1.0
        kept = self._cutmix.beta(cutmix, cutmix) if cutmix else 1.0
        if mixup and (not cutmix or coin < 0.5):
            return np.array([share, 0, 0, 0, 0], np.float32)
        centre, reach = np.floor(place * self._size), np.floor(math.sqrt(1 - kept) / 2 * self._size)
        box = np.clip([centre - reach, centre + reach], 0, self._size)
        return np.array([1, *box.flat], np.float32)
