"""A cached image set, split into training, validation and test images."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.errors import BadInput
from engine.spec import Data
from engine.store.data_records import DataInfo

SPLIT_SEED = 0
"""The split is the same for every seed and run, so that their scores can be compared."""


@dataclass(frozen=True)
class Split:
    pixels: np.ndarray
    """Memory-mapped, (N, H, W, 3) uint8. It may hold other splits' images too."""
    rows: np.ndarray
    labels: np.ndarray
    """Of `rows`."""


def open_splits(entry: Path, data: Data) -> dict[str, Split]:
    """`train`, `val` and `test`. Those that the set lacks are held out of its training images."""
    splits = {}
    for name in ("train", "val", "test"):
        if (entry / f"{name}.npy").exists():
            labels = np.load(entry / f"{name}-labels.npy")
            pixels = np.load(entry / f"{name}.npy", mmap_mode="r")
            splits[name] = Split(pixels, np.arange(len(labels)), labels)
    whole = splits["train"]
    order = _evenly_shuffled(whole.labels)

    def part(rows: np.ndarray) -> Split:
        rows = np.sort(rows)
        return Split(whole.pixels, rows, whole.labels[rows])

    for name, share in (("test", data.test_share), ("val", data.val_share)):
        if name not in splits:
            held_out = max(1, round(share * len(order)))
            splits[name], order = part(order[-held_out:]), order[:-held_out]
    if len(order) < 2:
        raise BadInput(f"{data.source} has too few images to train on and also hold some out")
    splits["train"] = part(order[: data.subset])
    return splits


def describe_images(entry: Path, data: Data) -> DataInfo:
    about = json.loads((entry / "about.json").read_bytes())
    splits = open_splits(entry, data)
    train = splits["train"]
    _, height, width, _ = train.pixels.shape
    images_in_sample = max(16, 2_000_000 // (height * width))
    sample = train.pixels[train.rows[:: -(-len(train.rows) // images_in_sample)]]
    by_channel = np.ascontiguousarray(sample.reshape(-1, 3).T) / 255
    return DataInfo(
        video=False,
        classes=about["classes"],
        shape=[3, height, width],
        counts={name: len(splits[name].rows) for name in ("train", "val", "test")},
        mean=by_channel.mean(axis=1).round(4).tolist(),
        std=by_channel.std(axis=1).clip(min=0.01).round(4).tolist(),
        fingerprint=about["fingerprint"],
    )


def _evenly_shuffled(labels: np.ndarray) -> np.ndarray:
    """A shuffle in which every stretch holds the classes in about their overall shares."""
    random = np.random.default_rng(SPLIT_SEED)
    place = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        ranks = random.permutation(len(members))
        # Each class's first image comes before all others, so that training sees every class.
        place[members] = (ranks + random.random() * (ranks > 0)) / len(members)
    return np.argsort(place, kind="stable")
