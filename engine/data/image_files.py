"""A folder of image files: which belong to which class and split, and how one is decoded."""

import os
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np
from PIL import Image, ImageOps

from engine import limits
from engine.data.splits import SPLIT_SPELLINGS
from engine.errors import BadInput, suggest

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff",
            ".ppm", ".pgm")  # fmt: skip
LARGEST_AUTOMATIC_SIZE = 224


@dataclass(frozen=True)
class Listing:
    classes: list[str]
    files: dict[str, list[str]]
    """By split. `val` and `test` are there only if the folder gives them."""
    labels: dict[str, list[int]]


def list_images(root: Path) -> Listing:
    """Read `train/<class>/*` with optional `val/` and `test/`, or just `<class>/*`."""
    splits = _split_folders(root)
    by_split = {split: _by_class(folder) for split, folder in splits.items()}
    classes = sorted(by_split["train"])
    if len(classes) < 2:
        raise BadInput(
            f"{splits['train']} has images in {len(classes)} class folders, and two is the least; "
            "lay it out as train/<class>/*.jpg or <class>/*.jpg"
        )
    index = {name: number for number, name in enumerate(classes)}
    listing = Listing(classes, {}, {})
    for split, by_class in by_split.items():
        if not by_class:
            raise BadInput(
                f"{splits[split]} has no images in class folders; sort them into folders named "
                "as in the training set, or move the folder away to have a share held out"
            )
        for name in by_class.keys() - index.keys():
            raise BadInput(
                f"{splits[split] / name} is a class that the training set lacks; "
                f"{suggest(name, classes)}"
            )
        listing.files[split] = [file for files in by_class.values() for file in files]
        listing.labels[split] = [index[name] for name, files in by_class.items() for _ in files]
    return listing


def natural_size(files: list[str]) -> int:
    """The usual short side among some evenly spread files, within a limit."""
    sides = []
    for file in files[:: max(1, len(files) // 32)]:
        with _opened(file) as image:
            sides.append(min(image.size))
    return min(median_low(sides), LARGEST_AUTOMATIC_SIZE)


def decode_image(file: str | Path, size: int) -> np.ndarray:
    """Upright RGB, scaled by its short side and cut square in the centre: (size, size, 3) uint8."""
    with _opened(file) as opened:
        try:
            opened.draft(None, (2 * size, 2 * size))  # A large JPEG decodes quicker when reduced.
            ImageOps.exif_transpose(opened, in_place=True)
            return fit_square(_as_rgb(opened), size)
        except (OSError, ValueError, SyntaxError) as error:
            raise BadInput(f"{file} is a broken image ({error}); repair or remove it") from None


def fit_square(image: Image.Image, size: int) -> np.ndarray:
    if image.size != (size, size):
        image = ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC)
    return np.asarray(image)


def _opened(file: str | Path) -> Image.Image:
    too_large = BadInput(f"{file} is over the limit of {limits.IMAGE_PIXELS:,} pixels")
    try:
        image = Image.open(file)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not in a known image format"
        raise BadInput(f"{file} is a broken image ({cause}); repair or remove it") from None
    if image.width * image.height > limits.IMAGE_PIXELS:
        image.close()
        raise too_large
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits a pixel, which `convert` would clip at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _split_folders(root: Path) -> dict[str, Path]:
    splits: dict[str, Path] = {}
    for folder in _subfolders(root):
        split = SPLIT_SPELLINGS.get(folder.name.lower())
        if split in splits:
            raise BadInput(f"both {splits[split]} and {folder} could be the {split} set; keep one")
        if split:
            splits[split] = folder
    # `train` is also a kind of vehicle: as a split, it holds folders.
    if "train" in splits and _subfolders(splits["train"]):
        return splits
    for folder in splits.values():
        if _subfolders(folder):
            raise BadInput(f"{root} has {folder.name}/ but no train/<class>/ beside it")
    return {"train": root}


def _by_class(folder: Path) -> dict[str, list[str]]:
    found = {each.name: images_below(each) for each in _subfolders(folder)}
    return {name: files for name, files in found.items() if files}


def _subfolders(folder: Path) -> list[Path]:
    try:
        entries = [entry for entry in os.scandir(folder) if _counts(entry.name) and entry.is_dir()]
    except OSError as error:
        raise BadInput(f"cannot read {folder}: {error.strerror}") from None
    return sorted(Path(entry.path) for entry in entries)


def images_below(folder: Path) -> list[str]:
    def refuse(error: OSError) -> None:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = filter(_counts, folders)
        files += [f"{parent}/{n}" for n in names if _counts(n) and n.lower().endswith(SUFFIXES)]
    return sorted(files)


def _counts(name: str) -> bool:
    """Whether this is the user's own, and not something that a system or an archiver left."""
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")
