"""Which videos train, validate and test. A video is never divided."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from engine.base.errors import BadInput, suggest
from engine.data.faults import SHOWN, Faults
from engine.data.labels.folder import VideoNames
from engine.data.labels.notes import some
from engine.data.labels.table import read_text
from engine.data.partition import UNUSED, Partition, Samples, make_partition, numbered
from engine.data.splits import SPLIT_SPELLINGS, SPLITS, SplitName
from engine.data.videos.video_file import visible_entries
from engine.records.segments import UNLABELLED, Labels
from engine.spec import Data

MOST_SAMPLES = 100_000
"""About this many frames, evenly spread, decide how the phases fall over the folds."""


def given_splits(folder: Path, videos: Sequence[str]) -> tuple[dict[str, SplitName], list[str]]:
    """Return the split that the lists give to each video in use, and a note on the others."""
    splits = _listed(folder, videos) if folder.is_dir() else {}
    notes = []
    if "train" not in splits.values():
        splits |= {name: "train" for name in videos if name not in splits}
    elif unlisted := [name for name in videos if name not in splits]:
        notes.append(f"Left out, as no list in splits/ names them: {some(unlisted)}.")
    return {name: splits[name] for name in videos if name in splits}, notes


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
    splits: Mapping[str, SplitName], labels: Sequence[Labels], groups: list[str] | None, data: Data
) -> Partition:
    """Draw groups and folds. A video without a group is a group of its own."""
    given = np.array([SPLITS.index(split) for split in splits.values()], np.int8)
    if not is_drawn(data):
        return Partition(given[None])
    step = 1 + sum(map(len, labels)) // MOST_SAMPLES
    sampled = [each[each != UNLABELLED][::step] for each in labels]
    owners = np.repeat(np.arange(len(labels)), [len(each) for each in sampled])
    samples = Samples(np.concatenate(sampled), owners)
    partition = make_partition(given, samples, numbered(groups) if groups else None, data)
    names = list(splits)
    for fold, roles in enumerate(partition.roles) if data.subset else ():
        training = sorted(partition.members("train", fold), key=lambda x: _shuffled(names[x]))
        roles[training[data.subset :]] = UNUSED
    return partition


def _listed(folder: Path, videos: Sequence[str]) -> dict[str, SplitName]:
    names = VideoNames(videos)
    splits: dict[str, SplitName] = {}
    places: dict[str, str] = {}
    faults = Faults()
    for path in visible_entries(folder):
        if path.stem.lower() == "readme":
            continue
        split = SPLIT_SPELLINGS.get(path.stem.lower())
        if split is None:
            faults.add(f"{path}: is no split; name the lists train.txt, val.txt and test.txt")
            continue
        lines = []
        with faults.collecting():
            lines = read_text(path).split("\n")
        for line, text in enumerate(lines, 1):
            mention = text.strip().strip('",;')
            video = names.meant_by(mention)
            if video is None and (not mention or mention.startswith("#")):
                continue
            place = f"{path} line {line}"
            if video is None:
                # Searching for a near name is slow, and only the first faults are shown.
                advice = suggest(mention, videos) if len(faults.messages) < SHOWN else ""
                faults.add(f"{place}: there is no video '{mention}'; {advice}")
            elif splits.setdefault(video, split) != split:
                faults.add(
                    f"{place}: '{video}' is also in {places[video]}; keep it in one split, "
                    "or its frames would be both learnt and tested"
                )
            else:
                places[video] = place
    faults.raise_any()
    return splits


def _shuffled(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()
