"""Decoding an image set, once, into a cache entry of plain arrays."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from engine.data.builtin_images import BUILTIN
from engine.data.cache import Progress, cached, content_digest, stamp
from engine.data.image_files import decode_image, fit_square, list_images
from engine.data.pictures import write_pictures

CHUNK = 256
LARGEST_SIZE_FOR_ONE_THREAD = 64
"""Small files decode in less time than threads take to hand over the interpreter's lock."""


def cache_images(source: str, size: int, progress: Progress) -> Path:
    """The entry with `<split>.npy` (N, size, size, 3), `<split>-labels.npy` and `about.json`."""
    if source in BUILTIN:

        def from_builtin(entry: Path) -> None:
            progress(f"loading {source}", 0, 1)
            loaded = BUILTIN[source].load()

            def resized(split: str, number: int) -> np.ndarray:
                return fit_square(Image.fromarray(loaded.pixels[split][number]), size)

            _write(entry, loaded.classes, loaded.labels, resized, size, progress)

        return cached(f"images/{source}-{size}", from_builtin)

    listing = list_images(Path(source))
    files = [file for split in listing.files.values() for file in split]

    def from_files(entry: Path) -> None:
        def decoded(split: str, number: int) -> np.ndarray:
            return decode_image(listing.files[split][number], size)

        _write(entry, listing.classes, listing.labels, decoded, size, progress)

    return cached(f"images/{stamp(files, size)}", from_files)


def _write(
    entry: Path,
    classes: list[str],
    labels: Mapping[str, Sequence[int] | np.ndarray],
    image_at: Callable[[str, int], np.ndarray],
    size: int,
    progress: Progress,
) -> None:
    total = sum(map(len, labels.values()))
    done = 0
    threads = 1 if size <= LARGEST_SIZE_FOR_ONE_THREAD else os.cpu_count()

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
        write_pictures(entry / f"{split}.npy", images(split), len(split_labels), size)
    about = {"classes": classes, "fingerprint": content_digest(sorted(entry.glob("*.npy")))}
    (entry / "about.json").write_text(json.dumps(about))
