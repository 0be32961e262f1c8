"""Which folders of an image set are its training, validation and test sets."""

import re
from dataclasses import dataclass

from engine.base.errors import BadInput
from engine.data.image_tree import Folder
from engine.data.splits import SPLIT_SPELLINGS, SplitName

FILLER = ("set", "sets", "data", "dataset", "image", "images", "img", "imgs", "seg", "split", "dir",
          "folder")  # fmt: skip
"""These words say nothing of a class when they stand beside `train` or `test`."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_FOLD = re.compile(r"(cv|k?fold|split)[-_ ]?\d+|\d+[-_ ]?fold", re.I)
_JOINED = re.compile(f"({'|'.join(SPLIT_SPELLINGS)})({'|'.join(FILLER)})?")


@dataclass(frozen=True, eq=False)
class _Named:
    """A folder whose name holds a split's, such as `train`, `seg_train` or `test_tube`."""

    folder: Folder
    split: SplitName
    rest: tuple[str, ...]
    """These are the name's other words, without those in `FILLER`."""

    @property
    def exact(self) -> bool:
        return self.folder.name.lower() in SPLIT_SPELLINGS


def find_splits(root: Folder) -> dict[str, Folder]:
    """Return the folder that holds the class folders of each split that the set gives."""
    root.require_readable()
    while len(inside := root.filled()) == 1 and inside[0].filled() and not _named(inside[0]):
        root = inside[0]
    named = _all_named(root.folders)
    likely = [each for each in named if not each.rest or _has_partner(each, named)]
    if len(inside) == 1:
        likely += [each for each in named if each.rest and each.folder is inside[0]]
    for each in likely:
        each.folder.require_readable()

    if not any(each.split == "train" and each.folder.filled() for each in likely):
        _require_classes(root, named, likely)
        return {"train": root}
    chosen = _one_for_each_split([each for each in likely if each.exact or each.folder.filled()])
    if len(chosen) == 1:
        _refuse_class_named_train(root, chosen["train"])
    train = _unwrapped(chosen["train"], set())
    if len(train.filled()) > 1 and _wraps_splits(train):
        return find_splits(train)
    classes = _class_names(train)
    return {split: _unwrapped(folder, classes) for split, folder in chosen.items()}


def _named(folder: Folder) -> _Named | None:
    words = [word.lower() for word in _WORD.findall(folder.name)]
    for word in words:
        if match := _JOINED.fullmatch(word):
            rest = tuple(other for other in words if other != word and other not in FILLER)
            return _Named(folder, SPLIT_SPELLINGS[match[1]], rest)
    return None


def _all_named(folders: list[Folder]) -> list[_Named]:
    return [each for each in map(_named, folders) if each]


def _has_partner(one: _Named, named: list[_Named]) -> bool:
    return any(other.rest == one.rest and other.split != one.split for other in named)


def _class_names(folder: Folder) -> set[str]:
    return {each.name for each in folder.filled()}


def _one_for_each_split(candidates: list[_Named]) -> dict[str, Folder]:
    chosen: dict[str, Folder] = {}
    for each in candidates:
        if not each.exact and any(one.exact and one.split == each.split for one in candidates):
            continue
        if chosen.setdefault(each.split, each.folder) is not each.folder:
            raise BadInput(
                f"both {chosen[each.split].path} and {each.folder.path} could be the "
                f"{each.split} set; keep one"
            )
    return chosen


def _unwrapped(folder: Folder, classes: set[str]) -> Folder:
    """Descend through folders that only wrap another, as in `train/images/<class>`."""
    inside = folder.filled()
    if len(inside) != 1 or not inside[0].filled() or inside[0].name in classes:
        return folder
    return _unwrapped(inside[0], classes)


def _wraps_splits(folder: Folder) -> bool:
    """Tell whether a folder such as `training_data` holds a `train` and a `test` of its own."""
    named = _all_named([inner for inner in folder.filled() if inner.filled()])
    splits = {each.split for each in named if not each.rest}
    return "train" in splits and len(splits) > 1


def _require_classes(root: Folder, named: list[_Named], likely: list[_Named]) -> None:
    """Refuse folders that would be taken for classes but may well be splits."""
    likely = [each for each in likely if each.folder.files or each.folder.filled()]
    for each in likely:
        if each.folder.filled():
            raise BadInput(f"{root.path} has {each.folder.name}/ but no train/<class>/ beside it")
    # One folder called `train` is a kind of vehicle, but not beside one called `test`.
    if len({each.split for each in likely}) > 1 or not all(each.exact for each in likely):
        raise BadInput(
            f"{root.path} has {' and '.join(f'{each.folder.name}/' for each in likely)}, named "
            "like splits but with no class folders inside; sort the images into train/<class>/ "
            "and test/<class>/, or rename the folders if they are classes"
        )
    for one in named:
        for other in named:
            if one.split != other.split and _class_names(one.folder) & _class_names(other.folder):
                raise _two_readings(one.folder, other.folder)
    folds = [folder for folder in root.filled() if _FOLD.fullmatch(folder.name)]
    if len(folds) > 1:
        raise _two_readings(folds[0], folds[1])
    for folder in root.filled():
        inner = _all_named(folder.filled())
        splits = {each.split for each in inner if not each.rest or _has_partner(each, inner)}
        if "train" in splits and len(splits) > 1:
            raise BadInput(
                f"{folder.path} would be a class, but it holds splits of its own; if it is the "
                "whole set, give it as data.source, or else lay the set out as train/<class>/ "
                "and test/<class>/"
            )


def _refuse_class_named_train(root: Folder, train: Folder) -> None:
    """Refuse a lone `train` that is laid out like its neighbours, as it may be a class."""
    others = [folder for folder in root.filled() if folder is not train]
    alike = [
        other
        for other in others
        if (train.files and other.files) or _class_names(train) & _class_names(other)
    ]
    like_a_test_set = any(each.split != "train" for each in _all_named(alike))
    if len(alike) > 1 or (alike and train.files) or like_a_test_set:
        raise _two_readings(train, alike[0])
    if others and len(_unwrapped(train, set()).filled()) < 2:
        raise _two_readings(train, others[0])


def _two_readings(one: Folder, other: Folder) -> BadInput:
    return BadInput(
        f"{one.path} and {other.path} could be splits or classes; if they are splits, name them "
        "train and test, and if they are classes, move all classes into a new folder train/"
    )
