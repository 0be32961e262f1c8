"""Dividing an image set into splits and folds, and keeping copies out of training.

Images are numbered through the splits that the set gives, in the order of `SPLITS`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engine.base.errors import BadInput
from engine.data.partition import (
    SPLIT_SEED,
    TEST,
    TRAIN,
    UNUSED,
    VAL,
    Partition,
    Samples,
    make_partition,
)
from engine.data.splits import SPLIT_TITLES, SPLITS
from engine.records.segments import Labels
from engine.spec import Data


@dataclass(frozen=True)
class ImageSplits:
    partition: Partition
    copies: dict[str, int]
    """This counts the training images left out as copies, by the split that they copy."""


def partition_entry(entry: Path, data: Data, groups: Labels | None = None) -> ImageSplits:
    return partition_images(by_given_split(entry, "labels"), data, groups, load_digests(entry))


def partition_images(
    by_split: Mapping[str, Sequence[int] | Labels],
    data: Data,
    groups: Labels | None = None,
    digests: np.ndarray | None = None,
) -> ImageSplits:
    """Hold out the splits that the set lacks. Copies are found only if `digests` are given."""
    named = {number: by_split[split] for number, split in enumerate(SPLITS) if split in by_split}
    labels = np.concatenate([*named.values()])
    given = np.repeat(list(named), [len(each) for each in named.values()]).astype(np.int8)
    if data.folds == "groups" and groups is None:
        raise BadInput(
            f'data.folds = "groups" leaves out one group at a time, but {data.source} has no '
            "groups; set data.groups, or give its table a group column"
        )
    is_drawn = groups is not None or data.folds is not None
    partition = Partition(given[None].copy())
    if is_drawn:
        partition = make_partition(given, Samples(labels, np.arange(len(labels))), groups, data)

    copies: Counter[str] = Counter()
    roles = partition.roles.copy()
    for own in roles:
        order = np.flatnonzero(own == TRAIN)
        if data.subset or not is_drawn:
            order = order[_evenly_shuffled(labels[order])]
        own[order] = UNUSED
        found: dict[str, int] = {}
        for role, share in ((TEST, data.test_share), (VAL, data.val_share)):
            if role not in own:
                held_out = max(1, round(share * len(order)))
                own[order[-held_out:]], order = role, order[:-held_out]
            if digests is not None:
                copied = np.isin(digests[order], digests[own == role])
                order, found[SPLITS[role]] = order[~copied], int(copied.sum())
        _require_enough(len(order), found, data)
        own[order[: data.subset]] = TRAIN
        copies.update(found)
    return ImageSplits(replace(partition, roles=roles), dict(copies))


def by_given_split(entry: Path, what: str) -> dict[str, np.ndarray]:
    """Load the `labels` or `digests` of each split that a cached set gives."""
    paths = {split: entry / f"{split}-{what}.npy" for split in SPLITS}
    return {split: np.load(path) for split, path in paths.items() if path.exists()}


def load_digests(entry: Path) -> np.ndarray | None:
    """An entry for a run of hsx 0.1 has no digests, and keeps its copies."""
    found = by_given_split(entry, "digests")
    return np.concatenate([*found.values()]) if found else None


def _require_enough(left: int, copies: dict[str, int], data: Data) -> None:
    if (left_out := sum(copies.values())) > left:
        copied_splits = " or ".join(SPLIT_TITLES[name] for name in copies if copies[name])
        raise BadInput(
            f"{left_out:,} of the {left_out + left:,} training images in {data.source} are "
            f"copies of {copied_splits} images, so a score would measure memory; remove the "
            "copies, so that each picture is in the set once"
        )
    if left < 2:
        raise BadInput(f"{data.source} has too few images to train on and also hold some out")


def _evenly_shuffled(labels: np.ndarray) -> np.ndarray:
    """Return a shuffled order in which every stretch has about the overall class shares."""
    random = np.random.default_rng(SPLIT_SEED)
    place = np.empty(len(labels))
    ends = np.cumsum(np.unique(labels, return_counts=True)[1])
    for members in np.split(np.argsort(labels, kind="stable"), ends)[:-1]:
        ranks = random.permutation(len(members))
        # Each class's first image comes before all others, so that training sees every class.
        place[members] = (ranks + random.random() * (ranks > 0)) / len(members)
    return np.argsort(place, kind="stable")
