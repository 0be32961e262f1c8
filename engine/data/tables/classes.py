"""The classes that a table's column of labels names."""

import re
import unicodedata
from collections import Counter

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.labels.notes import some
from engine.data.tables.cells import Rows, blank_problem, is_blank, tidy

_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d+)?")


def read_classes(rows: Rows, cells: list[str]) -> tuple[list[str], list[int], list[str]]:
    """Return the classes in natural order, each row's label, and notes. Faults go to `rows`."""
    counts = Counter(cells)
    names = {cell: tidy(cell) for cell, _ in counts.most_common()}
    spellings = Counter(names.values())
    _refuse_too_many(rows, len(spellings), cells)
    # Going backwards leaves each cell with its first row.
    first_rows = dict(zip(reversed(cells), range(len(cells) - 1, -1, -1), strict=True))
    usual: dict[str, str] = {}
    for cell, name in names.items():
        usual.setdefault(_loosely(name), cell)

    problems, doubtful = {}, []
    for cell, name in names.items():
        other = usual[_loosely(name)]
        parts = [] if _NUMBER.fullmatch(name) else re.split(r"\s*[,+&/]\s*|\s", name)
        joins_classes = len(parts) > 1 and all(_loosely(part) in usual for part in parts)
        is_list = len(parts) > 1 and "," in name
        if is_blank(name):
            problems[cell] = blank_problem("label", name)
        elif re.search(r"[|;]|^\[.*,.*\]$", name) or (is_list and joins_classes):
            problems[cell] = (
                f"'{name[:60]}' lists several labels, but an image has one class; keep one, or "
                "give the combination a name of its own"
            )
        elif names[other] != name:
            problems[cell] = (
                f"'{name[:60]}' is spelled '{other[:60]}' on line {rows.lines[first_rows[other]]}; "
                "use one spelling for one class, and clearly different names for two"
            )
        elif is_list or joins_classes:
            doubtful.append(name)
    rows.fault_each(cells, problems)

    classes = _in_natural_order(set(spellings))
    index = {name: number for number, name in enumerate(classes)}
    labels = {cell: index[name] for cell, name in names.items()}
    notes = [
        f"A label such as '{name[:60]}' is one class of its own, though it may list several."
        for name in sorted(doubtful)[:1]
    ]
    if lone := [cell for cell, name in names.items() if counts[cell] == spellings[name] == 1]:
        places = [f"'{names[x][:60]}' on line {rows.lines[first_rows[x]]}" for x in lone]
        notes.append(f"Classes of a single image, which may be slips: {some(places)}.")
    return classes, [labels[cell] for cell in cells], notes


def _refuse_too_many(rows: Rows, count: int, cells: list[str]) -> None:
    found = f"{rows.path}: has {count:,} different labels, such as '{cells[0][:40]}',"
    advice = "head the column of classes 'label', and sort any measurements into a few classes"
    if count > max(len(cells) / 2, 5):
        raise BadInput(f"{found} in only {len(cells):,} rows; {advice}")
    if count > limits.TABLE_CLASSES:
        raise BadInput(f"{found} and the limit is {limits.TABLE_CLASSES:,}; {advice}")


def _loosely(name: str) -> str:
    """Labels that are equal in this form are likely one class, typed in two ways."""
    if _NUMBER.fullmatch(name):
        return str(_value(name))
    folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return re.sub(r"(?<=[^\W\d])[-_ ]+(?=\w)", "", folded)


def _in_natural_order(names: set[str]) -> list[str]:
    if all(map(_NUMBER.fullmatch, names)):
        return sorted(names, key=_value)
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda x: x[0].zfill(20), name), name))


def _value(number: str) -> float:
    return float(number.replace(",", "."))
