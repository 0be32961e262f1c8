"""The lists in `splits/`: one for each split, or numbered ones that give folds, as MS-TCN's do."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engine.base import limits
from engine.base.errors import BadInput, suggest
from engine.data.faults import Faults
from engine.data.labels.folder import VideoNames
from engine.data.labels.notes import some
from engine.data.labels.table import read_text
from engine.data.splits import SPLIT_SPELLINGS, SplitName
from engine.data.videos.video_file import visible_entries
from engine.spec import Data

Splits = dict[str, SplitName]
Lists = list[tuple[Path, SplitName]]

_LIST_NAME = re.compile(
    rf"({'|'.join(SPLIT_SPELLINGS)})(?:[-_. ]?(?:split|fold)?[-_. ]?(\d+))?(?:\.[a-z]+)?"
)


@dataclass(frozen=True)
class GivenSplits:
    splits: Splits
    """This holds the split of each video in use. With folds, all count as training videos."""
    notes: list[str]
    folds: dict[int, Splits] = field(default_factory=dict)
    """This holds the folds to use as they are, by the number in their lists' names."""


def given_splits(folder: Path, videos: Sequence[str], data: Data) -> GivenSplits:
    faults = Faults()
    lists, notes = _find_lists(folder, faults) if folder.is_dir() else ({}, [])
    folds = {number: _read(own, videos, faults) for number, own in sorted(lists.items())}
    if len(folds) > 1 and not faults.messages:
        _refuse_empty_lists(lists, folds, faults)
    faults.raise_any()
    for splits in (folds := folds or {0: {}}).values():
        if "train" not in splits.values():
            splits |= {name: "train" for name in videos if name not in splits}
    listed = {name for splits in folds.values() for name in splits}
    if unlisted := [name for name in videos if name not in listed]:
        notes.append(f"Left out, as no list in splits/ names them: {some(unlisted)}.")
    used = [name for name in videos if name in listed]
    if len(folds) == 1:
        [splits] = folds.values()
        return GivenSplits({name: splits[name] for name in used}, notes)
    pooled: Splits = dict.fromkeys(used, "train")
    if data.folds not in (None, len(folds)):
        notes.append(
            f"The {len(folds)} folds in splits/ are not used: data.folds is {data.folds}, so new "
            "ones are drawn."
        )
        return GivenSplits(pooled, notes)
    _refuse_second_tests(folder, folds)
    return GivenSplits(pooled, notes, folds)


def refuse_divided_groups(
    folder: Path, folds: Mapping[int, Splits], groups: dict[str, str]
) -> None:
    """`groups` has each video's group."""
    faults = Faults()
    for number, splits in folds.items():
        members: dict[str, dict[SplitName, str]] = defaultdict(dict)
        for video, split in splits.items():
            members[groups[video]].setdefault(split, video)
        for group, own in members.items():
            if len(own) > 1:
                sides = " and ".join(f"'{video}' in {split}" for split, video in own.items())
                faults.add(
                    f"{folder}: split {number} has {sides}, though their group is '{group}'; keep "
                    'a group in one list, or draw new folds with data.folds = "groups"'
                )
    faults.raise_any()


def _find_lists(folder: Path, faults: Faults) -> tuple[dict[int, Lists], list[str]]:
    """Return the lists of each fold, and a note on other files."""
    numbered: dict[int, Lists] = defaultdict(list)
    plain: Lists = []
    others = []
    for path in visible_entries(folder):
        if match := _LIST_NAME.fullmatch(path.name.lower()):
            own = numbered[int(match[2])] if match[2] else plain
            own.append((path, SPLIT_SPELLINGS[match[1]]))
        elif path.stem.lower() != "readme":
            others.append(path)
    if numbered and plain:
        raise BadInput(
            f"{plain[0][0]}: has no number, but {numbered[min(numbered)][0][0].name} has; keep "
            "either one list for each split, or the lists of the folds"
        )
    if len(numbered) > limits.FOLDS:
        raise BadInput(f"{folder}: gives {len(numbered):,} folds; the limit is {limits.FOLDS}")
    # MS-TCN's sets keep other lists here, but a misspelt name must not pass for one of those.
    spare = [x for x in others if numbered and not re.search(r"\d|train|val|test", x.stem.lower())]
    faults.add(
        *(
            f"{path}: is no split; name the lists train.txt, val.txt and test.txt, or for folds "
            "train.split1.txt, test.split1.txt and so on"
            for path in others
            if path not in spare
        )
    )
    notes = [f"Ignored in splits/: {some([path.name for path in spare])}."] if spare else []
    return numbered or {0: plain}, notes


def _read(lists: Lists, videos: Sequence[str], faults: Faults) -> Splits:
    names = VideoNames(videos)
    splits: Splits = {}
    places: dict[str, str] = {}
    for path, split in lists:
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
                advice = "" if faults.is_full else suggest(mention, videos)
                faults.add(f"{place}: there is no video '{mention}'; {advice}")
            elif splits.setdefault(video, split) != split:
                faults.add(
                    f"{place}: '{video}' is also in {places[video]}; keep it in one split, "
                    "or its frames would be both learnt and tested"
                )
            else:
                places[video] = place
    return splits


def _refuse_empty_lists(lists: dict[int, Lists], folds: dict[int, Splits], faults: Faults) -> None:
    for number, own in lists.items():
        for path, split in own:
            if split not in folds[number].values():
                faults.add(f"{path}: names no video; list one on each line")
        if all(split != "test" for _, split in own):
            path = own[0][0]
            faults.add(
                f"{path}: its fold has no test list; add test.split{number}{path.suffix}, with "
                "the videos that the fold is scored on"
            )


def _refuse_second_tests(folder: Path, folds: dict[int, Splits]) -> None:
    faults = Faults()
    testers: dict[str, int] = {}
    for number, splits in folds.items():
        for video, split in splits.items():
            if split == "test" and testers.setdefault(video, number) != number:
                faults.add(
                    f"{folder}: splits {testers[video]} and {number} both test '{video}', so it "
                    "would be scored twice; test it in one, or keep the lists of only one split"
                )
    faults.raise_any()
