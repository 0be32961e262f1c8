"""The table that `data.groups` names: the group of each image or video."""

from collections.abc import Sequence
from pathlib import Path

from engine.base.text import counted
from engine.data.labels.folder import VideoNames
from engine.data.tables.cells import NamedTable, Rows
from engine.data.tables.files import absolute_paths, match_endings, plain_path
from engine.data.tables.groups import group_column, name_groups, refuse_shared_groups
from engine.data.tables.headings import GROUP, NAME, columns_headed, quoted


def read_groups(
    path: Path, names: Sequence[str], splits: Sequence[str], folder: Path | None = None
) -> tuple[list[str], list[str]]:
    """Return the group of each example in `names`, and notes. `splits` are their given splits.

    The names are those of videos or, with the `folder` of their source, absolute paths of images.
    """
    rows, mentions, cells, notes, has_header = _read_columns(path)
    meant, rivals = _examples_meant(mentions, names, folder)
    if not has_header:
        other_way = _examples_meant(cells, names, folder) if None in meant[1:] else ([], {})
        is_turned = len({*other_way[0], None}) > len({*meant, None})
        if is_turned:
            mentions, cells, (meant, rivals) = cells, mentions, other_way
        first, second = (2, 1) if is_turned else (1, 2)
        notes = [f"{path.name} gives the name from column {first}, the group from column {second}."]

    used = [row for row, name in enumerate(meant) if name is not None]
    # Without a known header, a first row that names nothing is a header in other words.
    unknown = [x for x, name in enumerate(meant) if name is None and (has_header or x)]
    if unknown:
        notes.append(
            f"Ignored in {path.name}, as they name nothing in use: {counted(len(unknown), 'row')}, "
            f"such as '{mentions[unknown[0]][:60]}' on line {rows.lines[unknown[0]]}."
        )
    rows.fault_each(mentions, rivals)
    rows.faults.raise_any()

    rows = Rows(path, [rows.lines[row] for row in used])
    groups, group_notes = name_groups(rows, [cells[row] for row in used])
    own_rows = _row_of_each(rows, [name for name in meant if name is not None], groups, names)
    refuse_shared_groups(rows, groups, zip(own_rows, splits, strict=True))
    rows.faults.raise_any()
    return [groups[row] for row in own_rows], notes + group_notes


def _read_columns(path: Path) -> tuple[Rows, list[str], list[str], list[str], bool]:
    """Return the rows, their names and groups, notes, and whether the header is a known one."""
    table = NamedTable(path, _is_header)
    header = table.header
    if table.has_header:
        name = table.only(columns_headed(header, NAME), "name")
        group = group_column(table, [name])
        assert group is not None
    elif len(filled := [column for column, cell in enumerate(header) if cell]) == 2:
        name, group = filled
    else:
        raise table.error(
            f"found no name and group among {quoted(header, range(len(header)))}; head two columns "
            "'name' and 'group', or keep only those two"
        )
    rows, (mentions, cells) = table.read(name, [group])
    notes = [table.reading_note({"name": name, "group": group})]
    return rows, mentions, cells, notes, table.has_header


def _is_header(cells: list[str]) -> bool:
    names = columns_headed(cells, NAME)
    return bool(names and columns_headed(cells, GROUP, names))


def _examples_meant(
    mentions: list[str], names: Sequence[str], folder: Path | None
) -> tuple[list[str | None], dict[str, str]]:
    """Return the example that each row means, if any, and the problem of each that fits several."""
    if folder is None:
        return list(map(VideoNames(names).meant_by, mentions)), {}
    known = dict(zip(names, names, strict=True))
    meant = list(map(known.get, absolute_paths(map(plain_path, mentions), folder)))
    del known
    rest = {row: plain_path(mentions[row]) for row, name in enumerate(meant) if name is None}
    found, rivals = match_endings(list(rest.values()), names)
    problems = {}
    for row, ending in rest.items():
        meant[row] = found.get(ending)
        if ending in rivals:
            problems[mentions[row]] = (
                f"'{mentions[row]}' could be {found[ending]} or {rivals[ending]}; write its path "
                f"from {folder}"
            )
    return meant, problems


def _row_of_each(
    rows: Rows, meant: list[str], groups: list[str], names: Sequence[str]
) -> list[int]:
    """Return the row that gives each example its group. Raise all faults found so far."""
    firsts: dict[str, int] = {}
    for row, name in enumerate(meant):
        if groups[first := firsts.setdefault(name, row)] != groups[row]:
            rows.fault(
                row,
                f"{name} is in group '{groups[row][:40]}' here and in '{groups[first][:40]}' on "
                f"line {rows.lines[first]}; keep one row for each",
            )
    for name in names:
        if name not in firsts:
            rows.faults.add(f"{rows.path}: no row names {name}; add one with its group")
    rows.faults.raise_any()
    return [firsts[name] for name in names]
