"""Reading the true values of deep images: those whose samples are not unsigned bytes.

Pillow cuts 16-bit colour to 8 bits, rescales PGM, and misreads signed and big-endian TIFF.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.orientation import Orientation

Depth = Literal["8-bit", "deep integer", "floating-point"]
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True, eq=False)
class DeepImage:
    values: np.ndarray
    """The upright pixels keep the file's units and type. They are (H, W, 1) or (H, W, 3)."""
    opacity: np.ndarray | None = None
    """The opacity has shape (H, W, 1) and runs from 0 to 1."""
    has_more_pages: bool = False

    @property
    def depth(self) -> Depth:
        return "floating-point" if self.values.dtype.kind == "f" else "deep integer"


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Tell from its header whether an image that is not yet loaded is deeper than 8 bits."""
    if image.mode.startswith(("I", "F")):
        return True
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits = image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))
        unsigned = set(image.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT, (1,))) == {1}
        return max(bits) > 8 or not unsigned
    if image.format == "PPM":
        return _maxval(image) > 255
    return image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile)


def is_tiff(file: str | Path) -> bool:
    with Path(file).open("rb") as opened:
        return opened.read(4) in TIFF_SIGNATURES


def read_deep(file: str | Path, image: ImageFile.ImageFile) -> DeepImage:
    if image.format == "TIFF":
        return read_tiff(file)
    if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
        from imagecodecs import png_decode

        values = png_decode(Path(file).read_bytes())
    elif image.format == "PPM" and image.mode != "F":
        values = _read_netpbm(file, image)
    else:
        values = np.asarray(image)
    values = np.atleast_3d(values)
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return _deep_image(values, orientation, has_alpha=values.shape[-1] in (2, 4))


def read_tiff(file: str | Path) -> DeepImage:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

    with TiffFile(file) as tiff:
        if not tiff.pages:
            raise ValueError("it holds no picture")
        page: Any = tiff.pages.first
        check_pixel_count(file, page.imagewidth, page.imagelength)
        has_alpha = page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        channels = page.samplesperpixel - has_alpha
        plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
        inverted = page.photometric == PHOTOMETRIC.MINISWHITE
        if channels not in (1, 3) or not (plain or inverted) or page.dtype.kind not in "uif":
            raise BadInput(
                f"{file} has {page.samplesperpixel} channels of {page.dtype} that are neither "
                "grey nor RGB; save it with one channel or three"
            )
        if page.dtype == np.uint8:
            raise ValueError("it is an unusual kind of TIFF")
        values = page.asarray()
        if "S" in page.axes:
            values = np.moveaxis(values, page.axes.index("S"), -1)
        if inverted and values.dtype.kind == "u":
            values = 2**page.bitspersample - 1 - values
        image = _deep_image(np.atleast_3d(values), page.tags.valueof("Orientation"), has_alpha)
        return DeepImage(image.values, image.opacity, has_more_pages=len(tiff.pages) > 1)


def check_pixel_count(file: str | Path, width: int, height: int) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise too_large(file)


def too_large(file: str | Path) -> BadInput:
    return BadInput(f"{file} is over the limit of {limits.IMAGE_PIXELS:,} pixels; scale it down")


def _deep_image(values: np.ndarray, orientation: object, has_alpha: bool) -> DeepImage:
    values = Orientation.of_exif(orientation).upright(values)
    if not has_alpha:
        return DeepImage(values)
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    return DeepImage(values[..., :-1], np.nan_to_num(values[..., -1:] / opaque).clip(0, 1))


def _maxval(image: ImageFile.ImageFile) -> int:
    arguments = image.tile[0].args
    if isinstance(arguments, tuple) and image.tile[0].codec_name != "raw":
        return arguments[-1]
    return 255


def _read_netpbm(file: str | Path, image: ImageFile.ImageFile) -> np.ndarray:
    shape = (image.height, image.width, Image.getmodebands(image.mode))
    content = Path(file).read_bytes()[image.tile[0].offset :]
    if image.tile[0].codec_name == "ppm_plain":
        words = [word for line in content.splitlines() for word in line.partition(b"#")[0].split()]
        values = np.array(words).astype(np.uint16)
    else:
        values = np.frombuffer(content, ">u2", np.prod(shape)).astype(np.uint16)
    return values.reshape(shape)
