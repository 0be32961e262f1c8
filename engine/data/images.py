"""A cached image set, split into training, validation and test images."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.base.errors import BadInput
from engine.data.image_files import lacking_classes
from engine.data.splits import SPLIT_TITLES, SPLITS
from engine.records.data import DataInfo
from engine.spec import Data

ABOUT = "about.json"
SPLIT_SEED = 0
"""The split is the same for every seed and run, so that their scores can be compared."""


@dataclass(frozen=True)
class ImageSplit:
    pixels: np.ndarray
    """The pixels are memory-mapped (N, H, W, 3) uint8, and may include other splits' images."""
    rows: np.ndarray
    labels: np.ndarray
    """There is one label for each of `rows`."""


@dataclass(frozen=True)
class Selection:
    rows: dict[str, np.ndarray]
    """These are each split's row numbers. A held-out split's rows are in the training arrays."""
    arrays: dict[str, str]
    """This names the arrays that hold each split."""
    copies: dict[str, int]
    """This counts the training images left out as copies, by the split that they copy."""


def open_splits(entry: Path, data: Data) -> dict[str, ImageSplit]:
    """Open the three splits. Those that the set lacks are held out of its training images."""
    return _opened(entry, choose_rows(entry, data))


def choose_rows(entry: Path, data: Data) -> Selection:
    """Hold out the splits that the set lacks, and keep their pictures out of training."""
    order = _evenly_shuffled(np.load(entry / "train-labels.npy"))
    digests = _digests(entry, "train")
    rows, arrays, copies = {}, {"train": "train"}, {}
    for name, share in (("test", data.test_share), ("val", data.val_share)):
        if (entry / f"{name}-labels.npy").exists():
            rows[name], arrays[name] = np.arange(len(np.load(entry / f"{name}-labels.npy"))), name
        else:
            held_out = max(1, round(share * len(order)))
            rows[name], arrays[name] = np.sort(order[-held_out:]), "train"
            order = order[:-held_out]
        if digests is not None and (theirs := _digests(entry, arrays[name])) is not None:
            copied = np.isin(digests[order], theirs[rows[name]])
            order, copies[name] = order[~copied], int(copied.sum())
    if (left_out := sum(copies.values())) > len(order):
        copied_splits = " or ".join(SPLIT_TITLES[name] for name in copies if copies[name])
        raise BadInput(
            f"{left_out:,} of the {left_out + len(order):,} training images in {data.source} are "
            f"copies of {copied_splits} images, so a score would measure memory; remove the "
            "copies, so that each picture is in the set once"
        )
    if len(order) < 2:
        raise BadInput(f"{data.source} has too few images to train on and also hold some out")
    rows["train"] = np.sort(order[: data.subset])
    return Selection(rows, arrays, copies)


def describe_images(entry: Path, data: Data, notes: Sequence[str] = ()) -> DataInfo:
    """Describe a cached image set. The given `notes` come before those added here."""
    about = json.loads((entry / ABOUT).read_bytes())
    selection = choose_rows(entry, data)
    splits = _opened(entry, selection)
    notes = [*notes, *about.get("notes", ()), *_copy_notes(entry, selection)]
    for name in SPLITS:
        notes += lacking_classes(name, splits[name].labels.tolist(), about["classes"])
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
        test_fingerprint=_test_fingerprint(entry, selection, splits["test"], about["classes"]),
        pixel_range=about.get("pixel_range"),
        notes=list(dict.fromkeys(notes)),
    )


def _opened(entry: Path, selection: Selection) -> dict[str, ImageSplit]:
    splits = {}
    for name, rows in selection.rows.items():
        pixels = np.load(entry / f"{selection.arrays[name]}.npy", mmap_mode="r")
        labels = np.load(entry / f"{selection.arrays[name]}-labels.npy")
        splits[name] = ImageSplit(pixels, rows, labels[rows])
    return splits


def _digests(entry: Path, arrays: str) -> np.ndarray | None:
    """Load the images' digests. An entry for a run of hsx 0.1 has none, and keeps its copies."""
    path = entry / f"{arrays}-digests.npy"
    return np.load(path) if path.exists() else None


def _pictures(entry: Path, selection: Selection, name: str) -> np.ndarray:
    """Return the digests of a split's images, if the entry has any."""
    digests = _digests(entry, selection.arrays[name])
    return np.empty(0, np.uint64) if digests is None else digests[selection.rows[name]]


def _copy_notes(entry: Path, selection: Selection) -> list[str]:
    notes = [
        f"Left out of training: {count:,} "
        + ("copy of a {} image." if count == 1 else "copies of {} images.").format(
            SPLIT_TITLES[name]
        )
        for name, count in selection.copies.items()
        if count
    ]
    shared = np.isin(_pictures(entry, selection, "test"), _pictures(entry, selection, "val"))
    if shared.any():
        notes.append(
            f"The validation set, which chooses among epochs and networks, holds {shared.sum():,} "
            f"of the {len(shared):,} test images, so test scores may be too high."
        )
    return notes


def _test_fingerprint(
    entry: Path, selection: Selection, test: ImageSplit, classes: list[str]
) -> str:
    digests = _pictures(entry, selection, "test")
    if not len(digests):
        return ""
    fingerprint = hashlib.sha256()
    for label in np.unique(test.labels):
        members = np.sort(digests[test.labels == label]).astype("<u8")
        fingerprint.update(json.dumps([classes[label], len(members)]).encode() + members.tobytes())
    return fingerprint.hexdigest()[:20]


def _evenly_shuffled(labels: np.ndarray) -> np.ndarray:
    """Return a shuffled order in which every stretch has about the overall class shares."""
    random = np.random.default_rng(SPLIT_SEED)
    place = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        ranks = random.permutation(len(members))
        # Each class's first image comes before all others, so that training sees every class.
        place[members] = (ranks + random.random() * (ranks > 0)) / len(members)
    return np.argsort(place, kind="stable")
