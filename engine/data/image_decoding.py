"""The one decoder of image files, whether they are images to classify or a video's frames."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from engine.base.errors import BadInput
from engine.data.deep_images import (
    DeepImage,
    Depth,
    check_pixel_count,
    is_deep,
    is_tiff,
    read_deep,
    read_tiff,
    too_large,
)
from engine.data.orientation import Orientation
from engine.data.pixel_range import PixelRange, misfit, other_scale, spans_16_bits, to_bytes
from engine.data.scaling import fitted
from engine.spec.sizes import Fit, Size, sides_of

Decoded = Image.Image | DeepImage
"""A decoded image is upright. An 8-bit one is RGB, with its transparent parts white."""
REDUCED = "reduced"
"""This key in `Image.info` marks a JPEG that was decoded at less than its full size."""
SIDE_TO_SEE_COLOUR = 64
TINT_OF_COMPRESSION = 3
"""Lossy formats may move a grey pixel's red, green and blue this many levels apart."""


class Header(NamedTuple):
    sides: tuple[int, int]
    """These are the upright height and width."""
    depth: Depth
    is_grey: bool
    """This is true only if the file has no place for colour."""


def decode_image(
    file: str | Path, size: Size, pixel_range: PixelRange | None = None, fit: Fit = "stretch"
) -> np.ndarray:
    """Return the image as (height, width, 3) uint8.

    `pixel_range` is that of the training set. An image on another scale is refused.
    """
    image = read_for(file, size)
    if clause := scale_fault(image, pixel_range):
        raise other_scale(file, clause)
    return fitted(as_8_bit(image, pixel_range), size, fit)


def read_for(file: str | Path, size: Size) -> Decoded:
    """Decode an image with enough detail to be scaled well to `size`."""
    return read_image(file, [2 * side for side in sides_of(size)])


def read_image(file: str | Path, least: Size | None = None) -> Decoded:
    """Decode an image. To save time, a large JPEG may be reduced as far as the size `least`."""
    with opened_image(file) as image:
        if isinstance(image, DeepImage):
            return image
        if is_deep(image):
            return read_deep(file, image)
        whole = image.size
        if least:
            height, width = sides_of(least)
            image.draft(None, (height, width) if _is_transposed(image) else (width, height))
        reduced = image.size != whole
        ImageOps.exif_transpose(image, in_place=True)
        rgb = on_white(image)
        rgb.info[REDUCED] = reduced
        return rgb


def read_header(file: str | Path) -> Header:
    with opened_image(file) as image:
        if isinstance(image, DeepImage):
            height, width, channels = image.values.shape
            return Header((height, width), image.depth, channels == 1)
        deep: Depth = "floating-point" if image.mode == "F" else "deep integer"
        return Header(
            image.size if _is_transposed(image) else (image.height, image.width),
            deep if is_deep(image) else "8-bit",
            image.mode != "P" and Image.getmodebase(image.mode) == "L",
        )


def _is_transposed(image: ImageFile.ImageFile) -> bool:
    """Tell whether `image.size` gives the upright picture's height first."""
    if image.format == "TIFF":  # Pillow has turned its size already.
        return False
    # PNG's own method would decode the picture, in case the tags follow it.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return Orientation.of_exif(tag).transpose


def looks_grey(file: str | Path) -> bool:
    """Decode an image to tell whether it is grey, as scans that were saved as RGB are."""
    image = read_image(file, SIDE_TO_SEE_COLOUR)
    if isinstance(image, DeepImage):
        return not (image.values.max(axis=-1) > image.values.min(axis=-1)).any()
    image.thumbnail((4 * SIDE_TO_SEE_COLOUR,) * 2, Image.Resampling.NEAREST)
    return bool(np.ptp(np.asarray(image), axis=-1).max() <= TINT_OF_COMPRESSION)


def has_more_pages(file: str | Path) -> bool:
    with opened_image(file) as image:
        if isinstance(image, DeepImage):
            return image.has_more_pages
        return getattr(image, "is_animated", False)


def depth_of(image: Decoded) -> Depth:
    return image.depth if isinstance(image, DeepImage) else "8-bit"


def scale_fault(image: Decoded, pixel_range: PixelRange | None) -> str | None:
    """Return a clause that says why the range does not suit the image, or None if it does."""
    if isinstance(image, DeepImage):
        return misfit(image, pixel_range)
    if pixel_range is None or spans_16_bits(pixel_range):
        return None
    low, high = pixel_range
    return f"is 8-bit, but the training set has deeper values, from {low:g} to {high:g}"


def as_8_bit(image: Decoded, pixel_range: PixelRange | None) -> Image.Image:
    if not isinstance(image, DeepImage):
        if pixel_range is None:
            return image
        image = DeepImage(np.asarray(image).astype(np.uint16) * 257)
    return Image.fromarray(to_bytes(image, pixel_range)).convert("RGB")


def on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def picture_digest(image: Decoded) -> int:
    """Return a 64-bit hash of the pixels that is the same in every lossless format."""
    if isinstance(image, DeepImage):
        values = image.values.astype(np.float64) + 0.0  # Adding zero makes -0 into 0.
        values[np.isnan(values)] = np.nan  # NaN has many bit patterns.
        if (values[..., :1] == values).all():
            values = values[..., :1]
        height, width, channels = values.shape
        content = values.tobytes()
        if image.values.dtype == np.uint16 and not (image.values % 257).any():  # 8 bits, widened.
            content = (values // 257).astype(np.uint8).repeat(3 // channels, axis=-1).tobytes()
    else:
        (width, height), content = image.size, image.tobytes()
    digest = hashlib.sha256(b"%d %d " % (width, height))
    digest.update(content)
    return int.from_bytes(digest.digest()[:8])


@contextmanager
def opened_image(file: str | Path) -> Iterator[ImageFile.ImageFile | DeepImage]:
    """Yield the image unloaded, or loaded if it is a TIFF that Pillow cannot open."""
    try:
        try:
            image = Image.open(file)
        except UnidentifiedImageError:
            if not is_tiff(file):
                raise ValueError("it is not in a known image format") from None
            yield read_tiff(file)
        else:
            with image:
                check_pixel_count(file, *image.size)
                yield image
    except Image.DecompressionBombError:
        raise too_large(file) from None
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # Each format's reader fails on damage in ways of its own.
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"{file} is a broken image ({cause}); repair or remove it") from None
