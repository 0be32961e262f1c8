"""A table of images: a path and a label in each row, and perhaps a group and a split."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.base.errors import BadInput, suggest
from engine.base.text import counted
from engine.data.image_files import Listing
from engine.data.image_tree import SUFFIXES
from engine.data.splits import SPLIT_SPELLINGS, SPLIT_TITLES, SPLITS
from engine.data.tables.cells import NamedTable, Rows, blank_problem
from engine.data.tables.classes import read_classes
from engine.data.tables.files import find_images
from engine.data.tables.groups import group_column, name_groups, refuse_shared_groups
from engine.data.tables.headings import (
    GROUP,
    LABEL,
    PATH,
    SPLIT,
    columns_headed,
    may_name_people,
    quoted,
)


def list_table(path: Path, groups_setting: str | None = None) -> Listing:
    """List a table's images. Its own groups are read only if `data.groups` is not set."""
    rows, cells, notes = _read_columns(path, groups_setting)
    classes, labels, class_notes = read_classes(rows, cells["label"])
    splits = _read_splits(rows, cells["split"]) if "split" in cells else ["train"] * len(labels)
    groups, group_notes = name_groups(rows, cells["group"]) if "group" in cells else (None, [])
    files, file_notes = find_images(rows, cells.pop("path"))
    rows.faults.raise_any()

    order = _each_file_once(rows, files, {"label": labels, "group": groups, "split": splits})
    if groups and "split" in cells:
        refuse_shared_groups(rows, groups, zip(range(len(splits)), splits, strict=True))
    _require_trained_classes(rows, classes, labels, splits)
    rows.faults.raise_any()

    notes += file_notes + class_notes + group_notes
    if repeats := len(files) - len(order):
        notes.append(f"Left out of {path.name}: {counted(repeats, 'row')} repeating another.")
    # By class and then by path, as in a folder, so that the order of the rows decides nothing.
    order = order[np.argsort(np.array(labels)[order], kind="stable")]
    numbers = np.array([SPLITS.index(split) for split in splits], np.int8)[order]
    listing = Listing(classes, {}, {}, notes, {} if groups else None)
    for number in np.unique(numbers):
        split, own = SPLITS[number], order[numbers == number].tolist()
        listing.files[split] = [files[row] for row in own]
        listing.labels[split] = [labels[row] for row in own]
        if groups and listing.groups is not None:
            listing.groups[split] = [groups[row] for row in own]
    return listing


def _read_columns(
    path: Path, groups_setting: str | None
) -> tuple[Rows, dict[str, list[str]], list[str]]:
    """Return the cells of each role that the table has, and notes on its columns."""
    table = NamedTable(path, _is_header)
    if not table.has_header:
        raise _no_header(table)
    header = table.header
    roles = {"path": table.only(columns_headed(header, PATH), "path")}
    roles["label"] = table.only(columns_headed(header, LABEL), "label")
    if splits := columns_headed(header, SPLIT) or _columns_of_splits(table, roles):
        roles["split"] = table.only(splits, "split")

    likely = columns_headed(header, GROUP, roles.values())
    likely = likely or [x for x, heading in enumerate(header) if may_name_people(heading)]
    notes = []
    if groups_setting is not None:
        why = 'is "none"' if groups_setting == "none" else f"names {Path(groups_setting).name}"
        if likely:
            notes.append(f"No groups are taken from {quoted(header, likely)}: data.groups {why}.")
    elif (group := group_column(table, roles.values())) is not None:
        roles["group"] = group
    elif likely:
        raise table.error(
            f"{quoted(header, likely)} may say whose images these are; to keep each one's images "
            "in one split, head that column 'group', or else set data.groups = \"none\""
        )
    else:
        notes.append("There is no group column, so each image is taken to be independent.")
    names, *others = roles.values()
    rows, cells = table.read(names, others)
    return rows, dict(zip(roles, cells, strict=True)), [table.reading_note(roles), *notes]


def _is_header(cells: list[str]) -> bool:
    return bool(columns_headed(cells, PATH) and columns_headed(cells, LABEL))


def _no_header(table: NamedTable) -> BadInput:
    header = table.header
    if any(cell.lower().endswith(SUFFIXES) for cell in header):
        return table.error(
            "there is no header above this row; add one that names the columns: path, label, and "
            "group and split if it has them"
        )
    role = "label" if columns_headed(header, PATH) else "path"
    content = "each image's class" if role == "label" else "the image files"
    return table.error(
        f"found no {role} among {quoted(header, range(len(header)))}; put {content} in one column "
        f"headed '{role}'"
    )


def _columns_of_splits(table: NamedTable, roles: dict[str, int]) -> list[int]:
    """Headings such as `set`, `dataset` and `usage` mean many things, so the cells decide."""
    others = {x: table.first_cells(x) for x in range(len(table.header)) if x not in roles.values()}
    return [
        column
        for column, cells in others.items()
        if 2 * sum(cell.lower() in SPLIT_SPELLINGS for cell in cells) > len(cells)
    ]


def _read_splits(rows: Rows, cells: list[str]) -> list[str]:
    splits = {cell: SPLIT_SPELLINGS.get(cell.lower(), "") for cell in set(cells)}
    problems = {
        cell: f"'{cell[:40]}' is no split; write train, val or test"
        if cell
        else blank_problem("split", cell)
        for cell, split in splits.items()
        if not split
    }
    rows.fault_each(cells, problems)
    return [splits[cell] for cell in cells]


def _each_file_once(
    rows: Rows, files: list[str], columns: dict[str, Sequence[object] | None]
) -> np.ndarray:
    """Return the first row of each file, in the order of their paths."""
    kept: list[int] = []
    for row in sorted(range(len(files)), key=files.__getitem__):
        if not kept or files[row] != files[first := kept[-1]]:
            kept.append(row)
        elif differing := [k for k, x in columns.items() if x and x[row] != x[first]]:
            rows.fault(
                row,
                f"{files[row]} is on line {rows.lines[first]} too, with another "
                f"{' and '.join(differing)}; keep one row for each image",
            )
    return np.array(kept)


def _require_trained_classes(
    rows: Rows, classes: list[str], labels: list[int], splits: list[str]
) -> None:
    trained = {label for label, split in zip(labels, splits, strict=True) if split == "train"}
    if not trained:
        raise BadInput(
            f"{rows.path}: no row is in the training set; list all splits in one table, or remove "
            "the split column to have shares held out"
        )
    if len(classes) < 2:
        raise BadInput(f"{rows.path}: every label is '{classes[0]}', and two classes is the least")
    names, lacking = [classes[x] for x in sorted(trained)], set(range(len(classes))) - trained
    for row, label in enumerate(labels) if lacking else ():
        if label in lacking:
            lacking.remove(label)
            # Searching for a near name is slow, and only the first faults are shown.
            advice = "" if rows.faults.is_full else suggest(classes[label], names)
            rows.fault(
                row,
                f"the {SPLIT_TITLES[splits[row]]} set has the class '{classes[label][:60]}', which "
                f"the training set lacks; {advice}",
            )
