"""Which videos train, validate and test. A video is never divided."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from engine.base.errors import BadInput
from engine.data.labels.notes import some
from engine.data.partition import (
    UNUSED,
    Partition,
    Samples,
    complete_folds,
    make_partition,
    numbered,
)
from engine.data.splits import SPLITS, SplitName
from engine.records.segments import UNLABELLED, Labels
from engine.spec import Data

MOST_SAMPLES = 100_000
"""About this many frames, evenly spread, decide how the phases fall over the folds."""


def hold_out_videos(
    given: Mapping[str, SplitName], data: Data
) -> tuple[dict[str, SplitName], list[str]]:
    """Complete one split of videos that have no groups, by their names, and say what was done."""
    splits, notes = dict(given), []
    # An order that ignores the seed, so that every trial and every later run has the same split.
    training = sorted((name for name in splits if splits[name] == "train"), key=_shuffled)
    held_out: dict[SplitName, float] = {"test": data.test_share, "val": data.val_share}
    for split, share in held_out.items():
        if split not in splits.values():
            count = max(1, round(share * len(training)))
            chosen, training = training[:count], training[count:]
            splits |= dict.fromkeys(chosen, split)
            notes.append(f"Held out from training as {split}: {some(sorted(chosen))}.")
    if not training:
        raise BadInput(
            f"{data.source}: none of its {len(given)} videos is left to train on; "
            "training, validation and test need at least one each"
        )
    spare = set(training[data.subset :] if data.subset else ())
    return {name: split for name, split in splits.items() if name not in spare}, notes


def is_drawn(data: Data) -> bool:
    """Whether splits must be drawn with regard to groups or folds."""
    return data.folds is not None or data.groups not in (None, "none")


def partition_videos(
    splits: Mapping[str, SplitName],
    labels: Sequence[Labels],
    groups: list[str] | None,
    data: Data,
    folds: Sequence[Mapping[str, SplitName]] = (),
) -> Partition:
    """Draw groups and folds, or complete given `folds`. A video without a group is its own."""

    def roles_in(own: Mapping[str, SplitName]) -> np.ndarray:
        return np.array([SPLITS.index(own[x]) if x in own else UNUSED for x in splits], np.int8)

    if not is_drawn(data) and not folds:
        return Partition(roles_in(splits)[None])
    step = 1 + sum(map(len, labels)) // MOST_SAMPLES
    sampled = [each[each != UNLABELLED][::step] for each in labels]
    owners = np.repeat(np.arange(len(labels)), [len(each) for each in sampled])
    samples = Samples(np.concatenate(sampled), owners)
    numbers = numbered(groups) if groups else None
    if folds:
        partition = complete_folds(np.stack([roles_in(x) for x in folds]), samples, numbers, data)
    else:
        partition = make_partition(roles_in(splits), samples, numbers, data)
    names = list(splits)
    for fold, roles in enumerate(partition.roles) if data.subset else ():
        training = sorted(partition.members("train", fold), key=lambda x: _shuffled(names[x]))
        roles[training[data.subset :]] = UNUSED
    return partition


def _shuffled(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()
