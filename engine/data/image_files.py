"""A folder of image files: which belong to which class and split, and what is left out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engine.base.errors import BadInput, suggest
from engine.data.image_decoding import has_more_pages, looks_grey, read_header
from engine.data.image_layout import find_splits
from engine.data.image_tree import Folder, scan
from engine.data.partition import numbered
from engine.data.pictures import Pictures
from engine.data.pixel_range import evenly_spread
from engine.data.splits import SPLIT_SPELLINGS, SPLIT_TITLES, SPLITS
from engine.records.segments import Labels

DECODED_TO_SEE_COLOUR = 6
NAMES_IN_A_NOTE = 8
PAGED_SUFFIXES = (".tif", ".tiff", ".gif", ".webp")


@dataclass(frozen=True)
class Listing:
    classes: list[str]
    files: dict[str, list[str]]
    """These are each split's files. `val` and `test` are there only if the folder gives them."""
    labels: dict[str, list[int]]
    notes: list[str] = field(default_factory=list)
    groups: dict[str, list[str]] | None = None
    """This holds the name of each file's group, if the set has groups."""

    def group_numbers(self) -> Labels | None:
        return None if self.groups is None else numbered(in_order(self.groups))


def in_order(by_split: Mapping[str, list[str]]) -> list[str]:
    """Join the splits' lists, in the order in which images are numbered."""
    return [item for split in SPLITS for item in by_split.get(split, ())]


def list_images(path: Path) -> Listing:
    """Read `train/<class>/*` with optional `val/` and `test/`, or just `<class>/*`."""
    root = scan(path)
    splits = find_splits(root)
    listing = label_files(
        {split: folder.path for split, folder in splits.items()},
        {
            split: {each.name: each.images() for each in folder.filled()}
            for split, folder in splits.items()
        },
    )
    listing.notes.extend(_layout_notes(root, splits) + _ignored_notes(root, splits))
    files = [file for file in listing.files["train"] if file.lower().endswith(PAGED_SUFFIXES)]
    if paged := next(filter(has_more_pages, evenly_spread(files, 32)), None):
        listing.notes.append(f"Only the first page is read of files such as {_place(paged, root)}.")
    return listing


def label_files(folders: dict[str, Path], by_split: dict[str, dict[str, list[str]]]) -> Listing:
    """Number the classes and label each file. `by_split` holds each split's files by class."""
    classes = sorted(by_split["train"])
    if len(classes) < 2:
        raise BadInput(
            f"{folders['train']} has images in {len(classes)} class folders, and two is the least; "
            "lay it out as train/<class>/*.jpg or <class>/*.jpg"
        )
    index = {name: number for number, name in enumerate(classes)}
    listing = Listing(classes, {}, {})
    for split, by_class in by_split.items():
        if not by_class:
            raise BadInput(
                f"{folders[split]} has no images in class folders; sort them into folders named "
                "as in the training set, or move the folder away to have a share held out"
            )
        for name in sorted(by_class.keys() - index.keys()):
            raise BadInput(
                f"{folders[split] / name} is a class that the training set lacks; "
                f"{suggest(name, classes)}"
            )
        listing.files[split] = [file for files in by_class.values() for file in files]
        listing.labels[split] = [index[name] for name, files in by_class.items() for _ in files]
    return listing


def sample_pictures(files: list[str]) -> Pictures:
    """Look at some evenly spread files."""
    headers = {file: read_header(file) for file in files[:: max(1, len(files) // 32)]}
    unsure = [file for file, header in headers.items() if not header.is_grey]
    is_grey = all(map(looks_grey, evenly_spread(unsure, DECODED_TO_SEE_COLOUR)))
    return Pictures([header.sides for header in headers.values()], is_grey)


def _layout_notes(root: Folder, splits: dict[str, Folder]) -> list[str]:
    places = {split: _place(splits[split].path, root) for split in SPLITS if split in splits}
    notes = []
    if any(place != "." and place.lower() not in SPLIT_SPELLINGS for place in places.values()):
        parts = [f"the {SPLIT_TITLES[split]} set from {place}/" for split, place in places.items()]
        notes.append(f"Reading {', '.join(parts)}.")
    inner = [{each.name for each in folder.filled()} for folder in splits["train"].filled()]
    if len(shared := sorted(set.intersection(*inner))) > 1:
        notes.append(f"Every class has the subfolders {_some(shared)}, which are not classes.")
    return notes + [
        f"{_place(folder.path, root)}/ is taken for a class, as it holds no class folders."
        for folder in splits["train"].filled()
        if folder.name.lower() in SPLIT_SPELLINGS and splits["train"] is root
    ]


def _ignored_notes(root: Folder, splits: dict[str, Folder]) -> list[str]:
    classes = [each for folder in splits.values() for each in folder.filled()]
    leading = {parent for each in classes for parent in each.path.parents}
    outer = [folder for folder in root.tree() if folder.path in leading]
    walked = outer + [each for folder in classes for each in folder.tree()]
    used = set(walked)
    unused = [each for folder in outer for each in folder.folders if each not in used]
    ignored = {
        "they are neither a split nor a class with images": [
            f"{_place(folder.path, root)}/" for folder in unused
        ],
        "they lie in no class folder": [
            _place(file, root) for folder in outer for file in folder.files
        ],
        "their format is not read": [
            _place(file, root) for folder in walked for file in folder.unread
        ],
        "they are links that lead nowhere or in a circle": [
            _place(link, root) for folder in walked for link in folder.unfollowed
        ],
    }
    return [
        f"Ignored, as {why}: {_some(sorted(names))}." for why, names in ignored.items() if names
    ]


def _place(path: Path | str, root: Folder) -> str:
    return os.fspath(path).removeprefix(os.fspath(root.path)).lstrip("/") or "."


def _some(names: Sequence[str]) -> str:
    more = len(names) - NAMES_IN_A_NOTE
    return ", ".join(names[:NAMES_IN_A_NOTE]) + (f" and {more:,} more" if more > 0 else "")
