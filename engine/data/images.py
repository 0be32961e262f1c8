"""A cached image set, as its training, validation and test images."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.data.class_counts import ClassCounts
from engine.data.image_partition import ImageSplits, by_given_split, load_digests
from engine.data.partition import Partition
from engine.data.splits import SPLIT_TITLES, SPLITS
from engine.records.data import DataInfo

ABOUT = "about.json"


@dataclass(frozen=True)
class ImageSplit:
    pixels: np.ndarray
    """The pixels are memory-mapped (N, H, W, 3) uint8, and may include other splits' images."""
    rows: np.ndarray
    labels: np.ndarray
    """There is one label for each of `rows`."""
    examples: np.ndarray
    """These are the same images' numbers within the whole set."""


def open_splits(entry: Path, partition: Partition, fold: int = 0) -> dict[str, ImageSplit]:
    """Open a fold's three splits. Each lies within one of the entry's arrays."""
    labels = by_given_split(entry, "labels")
    splits: dict[str, ImageSplit] = {}
    starts = np.cumsum([0, *map(len, labels.values())])
    for split in SPLITS:
        examples = partition.members(split, fold)
        place = starts.searchsorted(examples[0], "right") - 1
        name, rows = list(labels)[place], examples - starts[place]
        pixels = np.load(entry / f"{name}.npy", mmap_mode="r")
        splits[split] = ImageSplit(pixels, rows, labels[name][rows], examples)
    return splits


def describe_images(entry: Path, splits: ImageSplits, notes: Sequence[str] = ()) -> DataInfo:
    """Describe a cached image set. The given `notes` come before those added here."""
    about, partition = json.loads((entry / ABOUT).read_bytes()), splits.partition
    classes, digests = about["classes"], load_digests(entry)
    every_label = np.concatenate([*by_given_split(entry, "labels").values()])
    counts = ClassCounts(partition, classes, every_label)
    notes = [*notes, *about.get("notes", ()), *_copy_notes(splits, digests), *counts.notes()]
    train = open_splits(entry, partition)["train"]
    _, height, width, _ = train.pixels.shape
    images_in_sample = max(16, 2_000_000 // (height * width))
    sample = train.pixels[train.rows[:: -(-len(train.rows) // images_in_sample)]]
    by_channel = np.ascontiguousarray(sample.reshape(-1, 3).T) / 255
    return DataInfo(
        video=False,
        classes=classes,
        shape=[3, height, width],
        **counts.fields(),
        mean=by_channel.mean(axis=1).round(4).tolist(),
        std=by_channel.std(axis=1).clip(min=0.01).round(4).tolist(),
        fingerprint=about["fingerprint"],
        test_fingerprint=_test_fingerprint(digests, every_label, partition, classes),
        pixel_range=about.get("pixel_range"),
        notes_on_files=about.get("notes", [])[1:],  # The first is on the range of the pixels.
        notes=list(dict.fromkeys(notes)),
    )


def _copy_notes(splits: ImageSplits, digests: np.ndarray | None) -> list[str]:
    partition = splits.partition
    in_folds = ", summed over the folds" * (partition.folds > 1)
    notes = [
        f"Left out of training{in_folds}: {count:,} "
        + ("copy of a {} image." if count == 1 else "copies of {} images.").format(
            SPLIT_TITLES[name]
        )
        for name, count in splits.copies.items()
        if count
    ]
    shared = 0
    for fold in range(partition.folds) if digests is not None else ():
        assert digests is not None
        test, val = (digests[partition.members(split, fold)] for split in ("test", "val"))
        shared += np.isin(test, val).sum()
    if shared:
        notes.append(
            f"The validation set, which chooses among epochs and networks, holds {shared:,} of the "
            f"{len(partition.counted('test')):,} test images, so test scores may be too high."
        )
    return notes


def _test_fingerprint(
    digests: np.ndarray | None, labels: np.ndarray, partition: Partition, classes: list[str]
) -> str:
    if digests is None:
        return ""
    digests, labels = digests[partition.counted("test")], labels[partition.counted("test")]
    fingerprint = hashlib.sha256()
    for label in np.unique(labels):
        members = np.sort(digests[labels == label]).astype("<u8")
        fingerprint.update(json.dumps([classes[label], len(members)]).encode() + members.tobytes())
    return fingerprint.hexdigest()[:20]
