"""Decoding an image set, once, into a cache entry of plain arrays.

An entry holds `about.json` and, for each split that the set gives, `<split>.npy` with the pixels,
`<split>-labels.npy`, and `<split>-digests.npy`, in which copies of a picture have equal numbers.
"""

import hashlib
import json
import math
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from engine.base.cache import OnProgress, cached, content_digest, stamp
from engine.base.errors import BadInput
from engine.data.builtin_images import BUILTIN
from engine.data.deep_images import DeepImage, Depth
from engine.data.image_arrays import write_images
from engine.data.image_decoding import (
    REDUCED,
    as_8_bit,
    depth_of,
    picture_digest,
    read_for,
    read_image,
    scale_fault,
)
from engine.data.image_files import Listing
from engine.data.image_partition import partition_entry
from engine.data.images import ABOUT
from engine.data.pixel_range import (
    PixelRange,
    describe_range,
    evenly_spread,
    find_range,
    needs_range,
    other_scale,
)
from engine.data.scaling import fitted
from engine.data.splits import SPLIT_TITLES
from engine.spec import Data
from engine.spec.sizes import Fit, Size, sides_of

VERSION = 3
"""This is part of each entry's name. Raise it when the same files would give another entry."""
CHUNK = 256
LARGEST_AREA_FOR_ONE_THREAD = 64 * 64
"""Images up to this area are decoded in one thread, as more threads would be slower."""

Labels = Mapping[str, Sequence[int] | np.ndarray]


def cache_builtin(name: str, size: Size, progress: OnProgress, fit: Fit = "stretch") -> Path:
    def build(entry: Path) -> None:
        progress(f"loading {name}", 0, 1)
        loaded = BUILTIN[name].load()
        digests = _no_digests(loaded.labels)

        def resized(split: str, number: int) -> np.ndarray:
            image = Image.fromarray(loaded.pixels[split][number])
            digests[split][number] = picture_digest(image)
            return fitted(image, size, fit)

        write_arrays(entry, loaded.labels, resized, size, progress)
        write_about(entry, loaded.classes)
        _write_digests(entry, digests)

    # The sets are square, so every fit gives the same square.
    form = size if isinstance(size, int) else f"{size[0]}x{size[1]}-{fit}"
    return cached(f"images/{name}-{form}-v{VERSION}", build)


def cache_folder(listing: Listing, data: Data, progress: OnProgress) -> Path:
    """Decode an image folder into the cache. A deep set takes a second pass, to scale it."""
    size, fit = data.size, data.fit
    assert size
    files = [file for split in listing.files.values() for file in split]
    counts = {split: len(labels) for split, labels in listing.labels.items()}
    # A table's labels can change while its files do not.
    labels = np.concatenate([*listing.labels.values()]).tobytes()
    name = stamp(files, size, fit, listing.classes, counts, labels, VERSION)
    first = cached(f"images/{name}", lambda entry: _read_all(entry, listing, size, fit, progress))
    if (first / "train.npy").exists():
        return first

    whole = data.model_copy(update={"subset": None})
    rows = partition_entry(first, whole, listing.group_numbers()).partition.members("train")
    sample = [listing.files["train"][row] for row in evenly_spread(rows.tolist())]

    def build(entry: Path) -> None:
        progress("finding the range of the pixels", 0, 1)
        images = (image for image in map(read_image, sample) if isinstance(image, DeepImage))
        _scale_all(entry, listing, size, fit, find_range(images, data.source), progress)
        for path in first.glob("*-digests.npy"):
            shutil.copyfile(path, entry / path.name)

    return cached(f"images/{name}-{hashlib.sha256(rows.tobytes()).hexdigest()[:12]}", build)


def write_arrays(
    entry: Path,
    labels: Labels,
    image_at: Callable[[str, int], np.ndarray],
    size: Size,
    progress: OnProgress,
) -> None:
    total = sum(map(len, labels.values()))
    done = 0
    threads = 1 if math.prod(sides_of(size)) <= LARGEST_AREA_FOR_ONE_THREAD else os.cpu_count()

    def images(split: str) -> Iterator[np.ndarray]:
        nonlocal done
        count = len(labels[split])
        with ThreadPoolExecutor(threads) as pool:
            mapper = pool.map if threads != 1 else map
            for start in range(0, count, CHUNK):
                numbers = range(start, min(start + CHUNK, count))
                yield from mapper(image_at, [split] * len(numbers), numbers)
                done += len(numbers)
                progress("decoding images", done, total)

    for split, split_labels in labels.items():
        np.save(entry / f"{split}-labels.npy", np.asarray(split_labels, dtype=np.int64))
        write_images(entry / f"{split}.npy", images(split), len(split_labels), size)


def write_about(entry: Path, classes: list[str], **more: object) -> None:
    """Write the entry's description, with a fingerprint of the arrays written so far."""
    about = {"classes": classes, "fingerprint": content_digest(sorted(entry.glob("*.npy")))}
    (entry / ABOUT).write_text(json.dumps(about | more))


def _read_all(entry: Path, listing: Listing, size: Size, fit: Fit, progress: OnProgress) -> None:
    """Make a whole entry of an 8-bit set. A set that needs a range gets all but its pixels."""
    digests = _no_digests(listing.labels)
    examples: dict[Depth, str] = {}
    deep: list[str] = []

    def decoded(split: str, number: int) -> np.ndarray:
        file = listing.files[split][number]
        image = read_for(file, size)
        examples.setdefault(depth_of(image), file)
        if isinstance(image, DeepImage):
            deep.append(file)
        reduced = isinstance(image, Image.Image) and image.info[REDUCED]
        digests[split][number] = picture_digest(read_image(file) if reduced else image)
        return fitted(as_8_bit(image, None), size, fit)

    write_arrays(entry, listing.labels, decoded, size, progress)
    if needs_range(examples):
        for split in listing.files:
            (entry / f"{split}.npy").unlink()
    else:
        for file in sorted(deep):
            if scale_fault(read_image(file), None):
                raise BadInput(
                    f"{examples['8-bit']} is 8-bit, but {file} is deeper and does not fill 16 "
                    "bits, so no one scale suits both; save the whole set at one depth"
                )
    write_about(entry, listing.classes)
    _write_digests(entry, digests)


def _scale_all(
    entry: Path,
    listing: Listing,
    size: Size,
    fit: Fit,
    pixel_range: PixelRange,
    progress: OnProgress,
) -> None:
    misfits: list[tuple[str, str, str]] = []

    def decoded(split: str, number: int) -> np.ndarray:
        file = listing.files[split][number]
        image = read_image(file)
        if clause := scale_fault(image, pixel_range):
            misfits.append((split, file, clause))
        return fitted(as_8_bit(image, pixel_range), size, fit)

    write_arrays(entry, listing.labels, decoded, size, progress)
    notes = [describe_range(pixel_range)]
    for split, count in sorted(Counter(split for split, _, _ in misfits).items()):
        _, file, clause = min(each for each in misfits if each[0] == split)
        share = f"{count:,} of the {len(listing.files[split]):,} {SPLIT_TITLES[split]} files"
        if count > len(listing.files[split]) / 2:
            raise other_scale(f"{share} are on another scale: {file}", clause)
        notes.append(f"{share} come out nearly blank or cut off: {Path(file).name} {clause}.")
    write_about(entry, listing.classes, pixel_range=pixel_range, notes=notes)


def _no_digests(labels: Labels) -> dict[str, np.ndarray]:
    return {split: np.zeros(len(each), np.uint64) for split, each in labels.items()}


def _write_digests(entry: Path, digests: dict[str, np.ndarray]) -> None:
    for split, each in digests.items():
        np.save(entry / f"{split}-digests.npy", each)
