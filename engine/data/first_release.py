"""Data as hsx 0.1 read it, so that a run which it began resumes on the same pixels.

It knew splits only by their exact names, followed no link inside a class, kept the high byte of
deep pixels, looked for no copies, and turned video frames without mirroring them.
"""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from engine.base.cache import OnProgress, cached, stamp
from engine.base.errors import BadInput
from engine.data.builtin_images import BUILTIN
from engine.data.image_cache import write_about, write_arrays
from engine.data.image_decoding import on_white, opened_image
from engine.data.image_files import Listing, label_files
from engine.data.image_tree import SUFFIXES, is_visible, scan
from engine.data.scaling import fitted
from engine.data.splits import SPLIT_SPELLINGS


def cache_images(source: str, size: int, progress: OnProgress) -> Path:
    if source in BUILTIN:

        def from_builtin(entry: Path) -> None:
            loaded = BUILTIN[source].load()

            def resized(split: str, number: int) -> np.ndarray:
                return fitted(Image.fromarray(loaded.pixels[split][number]), size, "crop")

            write_arrays(entry, loaded.labels, resized, size, progress)
            write_about(entry, loaded.classes)

        return cached(f"images/{source}-{size}", from_builtin)

    listing = _list_images(Path(source))

    def decoded(split: str, number: int) -> np.ndarray:
        return fitted(on_white(upright(listing.files[split][number], 2 * size, "I")), size, "crop")

    def from_files(entry: Path) -> None:
        write_arrays(entry, listing.labels, decoded, size, progress)
        write_about(entry, listing.classes)

    files = [file for split in listing.files.values() for file in split]
    return cached(f"images/{stamp(files, size)}", from_files)


def upright(file: str | Path, least_side: int, modes_to_shift: str) -> Image.Image:
    with opened_image(file) as image:
        if not isinstance(image, Image.Image):
            raise BadInput(f"{file} was added or changed since this run began; start a new run")
        image.draft(None, (least_side, least_side))
        turned = ImageOps.exif_transpose(image)
    if turned.mode.startswith(modes_to_shift):
        return Image.fromarray((np.asarray(turned) >> 8).astype(np.uint8))
    return turned


def _list_images(path: Path) -> Listing:
    root = scan(path)
    root.require_readable()
    named = {SPLIT_SPELLINGS.get(folder.name.lower(), ""): folder for folder in root.folders}
    named.pop("", None)
    splits = named if "train" in named and named["train"].folders else {"train": root}
    by_split = {
        split: {each.name: files for each in folder.folders if (files := _images_below(each.path))}
        for split, folder in splits.items()
    }
    return label_files({split: folder.path for split, folder in splits.items()}, by_split)


def _images_below(folder: Path) -> list[str]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = filter(is_visible, folders)
        images = [name for name in filter(is_visible, names) if name.lower().endswith(SUFFIXES)]
        files += [f"{parent}/{name}" for name in images]
    return sorted(files)
