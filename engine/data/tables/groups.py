"""The groups that a table's column names, such as patients. A doubt is settled against a leak."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from engine.data.splits import SPLIT_TITLES
from engine.data.tables.cells import NamedTable, Rows, blank_problem, is_blank, tidy
from engine.data.tables.headings import GROUP, columns_headed, may_name_people, quoted

_NO_GROUP = {"none", "unknown", "missing", "-", "--"}
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_PIECE = re.compile(r"\d+|[^\d\s_.\-]+")


def group_column(table: NamedTable, taken: Collection[int]) -> int | None:
    """A column headed `group` has no precedence over a patient's, as it may be a trial's arm."""
    header = table.header
    columns = columns_headed(header, GROUP, taken)
    if columns and not columns_headed(header, GROUP[:1], taken):
        # A study or a lesion is only a part of a patient, who must not be passed over.
        columns += [x for x, cell in enumerate(header) if x not in taken and may_name_people(cell)]
    if len(columns) > 1:
        raise table.error(
            f"{quoted(header, columns)} could each be the group, whose images stay in one "
            "split; head the right one 'group', and rename or remove the rest"
        )
    return next(iter(columns), None)


def name_groups(rows: Rows, cells: list[str]) -> tuple[list[str], list[str]]:
    """Return each row's group under its commonest spelling, and notes. Faults go to `rows`."""
    counts = Counter(cells)
    usual: dict[str, str] = {}
    names, problems, respelt = {}, {}, []
    for cell in sorted(sorted(counts), key=counts.__getitem__, reverse=True):
        name = tidy(cell)
        names[cell] = usual.setdefault(_loosely(name), name)
        if is_blank(name) or name.lower() in _NO_GROUP:
            problems[cell] = blank_problem("group", name)
        elif _ROUNDED.fullmatch(name):
            problems[cell] = (
                f"the group '{name}' is a long number that a spreadsheet has rounded; save the "
                "column as text"
            )
        elif names[cell] != name:
            respelt.append(f"'{name[:40]}' and '{names[cell][:40]}'")
    rows.fault_each(cells, problems)
    more = f", and likewise {len(respelt) - 1:,} more" * (len(respelt) > 1)
    notes = [f"In {rows.path.name}, {pair} are taken for one group{more}." for pair in respelt[:1]]
    return [names[cell] for cell in cells], notes


def refuse_shared_groups(
    rows: Rows, groups: Sequence[str], used: Iterable[tuple[int, str]]
) -> None:
    """Add a fault for each group in two splits. `used` holds each example's row and split."""
    firsts: dict[str, tuple[int, str]] = {}
    named = set()
    for row, split in used:
        group = groups[row]
        first, other = firsts.setdefault(group, (row, split))
        if other != split and group not in named:
            named.add(group)
            rows.fault(
                row,
                f"group '{group[:40]}' is in the {SPLIT_TITLES[split]} set here and in the "
                f"{SPLIT_TITLES[other]} set on line {rows.lines[first]}; keep each group in one "
                "split, or the score would measure memory",
            )


def _loosely(name: str) -> str:
    """`P01`, `p01` and `P-1` are equal in this form, but `1-12` and `11-2` are not."""
    pieces = _PIECE.findall(unicodedata.normalize("NFKC", name).casefold())
    return " ".join(piece.lstrip("0") or "0" for piece in pieces)
