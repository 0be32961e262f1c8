"""The range of values that deep images are scaled by: finding it, applying it and checking it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from engine.base.errors import BadInput
from engine.data.deep_images import DeepImage, Depth

PixelRange = tuple[float, float]
"""A range holds the two values that become black and white."""
Item = TypeVar("Item")

IMAGES_IN_SAMPLE = 256
VALUES_KEPT_OF_AN_IMAGE = 1024
SIDE_OF_A_GLANCE = 128
"""A large image is checked in full only if a grid of about this side seems to miss the range."""
PATCH = 3
"""A bright or dark patch of this side is part of the picture. A smaller one may be a defect."""
LARGEST_MEASUREMENT = 1e30
"""Values past this mark missing data, as NaN does."""
NO_DATA_MARKS = (-99999, -32768, -32767, -9999, 9999, 32767, 65535, 99999)
LEAST_SPAN_OF_COUNTS = 16
"""A range narrower than this is taken to hold normalised values."""
TOP_OF_12_BITS = 2**12 - 1
TOP_OF_14_BITS = 2**14 - 1
TOP_OF_16_BITS = 2**16 - 1


def evenly_spread(items: Sequence[Item], most: int = IMAGES_IN_SAMPLE) -> list[Item]:
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]


def needs_range(examples: Mapping[Depth, object]) -> bool:
    """Tell whether a set is scaled by a range, given one of its files for each of its depths."""
    if "floating-point" in examples and len(examples) > 1:
        other = next(depth for depth in examples if depth != "floating-point")
        raise BadInput(
            f"{examples['floating-point']} has floating-point pixels but {examples[other]} has "
            f"{other} ones, so no one scale suits both; save the whole set at one depth"
        )
    return "8-bit" not in examples


def find_range(images: Iterable[DeepImage], source: object) -> PixelRange:
    """Return the lowest and highest value, ignoring stray ones far outside the usual levels."""
    levels, kept = [], []
    for image in images:
        values = _measured(image.values)
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct):
            levels.append(_usual_levels(values))
            places = np.linspace(0, len(distinct) - 1, VALUES_KEPT_OF_AN_IMAGE).round()
            kept.append(distinct[places.astype(int)])
    pooled = np.unique(np.concatenate(kept)) if kept else np.empty(0)
    if len(pooled) < 2:
        raise BadInput(f"the training images of {source} are all blank; check how they were saved")
    lows, highs = np.transpose(levels)
    low, high = np.percentile(lows, 2, method="higher"), np.percentile(highs, 98, method="lower")
    if high > low:
        pooled = pooled[(pooled >= 2 * low - high) & (pooled <= 2 * high - low)]
    return float(pooled[0]), float(pooled[-1])


def describe_range(pixel_range: PixelRange) -> str:
    low, high = pixel_range
    return (
        f"The pixels are not 8-bit, so they are scaled from {low:g} (black) to {high:g} (white), "
        "the range found on the training set."
    )


def to_bytes(image: DeepImage, pixel_range: PixelRange | None) -> np.ndarray:
    """Scale an image to uint8, with NaN black. Without a range, take the high byte of 16 bits."""
    if pixel_range is None:
        levels = np.floor(image.values / 256)
    else:
        low, high = pixel_range
        levels = (image.values.astype(np.float64).clip(low, high) - low) * (255 / (high - low))
    if image.opacity is not None:
        levels = levels * image.opacity + 255 * (1 - image.opacity)
    pixels = np.fmax(levels, 0).clip(max=255).round().astype(np.uint8)
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels


def spans_16_bits(pixel_range: PixelRange) -> bool:
    """Tell whether the range fills most of 16 bits, so that 8-bit pixels can be widened to it."""
    low, high = pixel_range
    return 0 <= low <= TOP_OF_14_BITS and 3 * TOP_OF_14_BITS <= high <= TOP_OF_16_BITS


def misfit(image: DeepImage, pixel_range: PixelRange | None) -> str | None:
    """Return a clause that says how the image's scale differs from the range, if it does."""
    step = max(1, min(image.values.shape[:2]) // SIDE_OF_A_GLANCE)
    if step > 1 and not _misfit(DeepImage(image.values[::step, ::step]), pixel_range):
        return None
    return _misfit(image, pixel_range)


def other_scale(file: object, clause: str) -> BadInput:
    return BadInput(f"{file} {clause}; convert it to the depth and scale of the training set")


def _misfit(image: DeepImage, pixel_range: PixelRange | None) -> str | None:
    values = _measured(image.values)
    known = values[~np.isnan(values)]
    if not known.size:
        return "holds no finite value"
    low, high = _usual_levels(values)
    has = f"has {image.depth} values from {low:g} to {high:g}"
    if pixel_range is None:
        unsigned = image.depth == "deep integer" and known.min() >= 0
        fills_16_bits = known.max() <= TOP_OF_16_BITS and (high > TOP_OF_14_BITS or not known.any())
        return None if unsigned and fills_16_bits else f"{has}, but the training set is 8-bit"

    if known.any() and (_cut_off(known, pixel_range) or _flattened(known, low, high, pixel_range)):
        return f"{has}, but the training set's run from {pixel_range[0]:g} to {pixel_range[1]:g}"
    return None


def _cut_off(values: np.ndarray, pixel_range: PixelRange) -> bool:
    """Tell whether much of an image lies far outside the range, or all of it below."""
    black, white = pixel_range
    width = white - black
    # A background or a saturated area may lie anywhere, so the extremes have no say.
    inner = values[(values > values.min()) & (values < values.max())]
    judged = inner if inner.size else values
    outside = (judged < black - width / 2) | (judged > white + width / 2)
    return outside.mean() > 0.25 or values.max() < black - width / 16


def _flattened(values: np.ndarray, low: float, high: float, pixel_range: PixelRange) -> bool:
    """Tell whether an image would keep few levels because it has a smaller depth.

    Few levels alone prove nothing, since a whole class may be dim.
    """
    black, white = pixel_range
    share = (high - low) / (white - black)
    if white - black <= LEAST_SPAN_OF_COUNTS or share == 0:
        return False
    twelve_bits = 0 <= low <= high <= TOP_OF_12_BITS and white > 2 * TOP_OF_14_BITS
    normalised = -1 <= low <= high <= 1
    fractions = black % 1 == white % 1 == 0 and bool((values % 1).any())
    return ((twelve_bits or normalised) and share < 1 / 8) or (fractions and share < 1 / 128)


def _measured(values: np.ndarray) -> np.ndarray:
    """Return the values as floats, with NaN in place of marks for missing data such as -9999."""
    values = values.astype(np.float64)
    values[np.abs(values) > LARGEST_MEASUREMENT] = np.nan
    lowest, highest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    for mark in (lowest, highest):
        if mark in NO_DATA_MARKS or mark == lowest < 0:
            distances = np.abs(values - mark)
            rest = distances[distances > 0]
            spans_away = 1 if mark in NO_DATA_MARKS else 8
            if rest.size and 0 < spans_away * np.ptp(rest) < rest.min():
                values[values == mark] = np.nan
    return values


def _usual_levels(values: np.ndarray) -> tuple[float, float]:
    """Return the darkest and brightest levels that whole patches, or many pixels, reach."""
    low, high = np.percentile(values[~np.isnan(values)], [5, 95], method="nearest")
    if min(values.shape[:2]) >= PATCH:
        low = np.fmin.reduce(_over_patches(np.maximum, values), axis=None, initial=low)
        high = np.fmax.reduce(_over_patches(np.minimum, values), axis=None, initial=high)
    return float(low), float(high)


def _over_patches(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    for _ in range(PATCH - 1):
        values = extreme(values[1:], values[:-1])
        values = extreme(values[:, 1:], values[:, :-1])
    return values
