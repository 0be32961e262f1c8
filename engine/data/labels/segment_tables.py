"""Formats with one segment a row: segment tables, BORIS exports and JIGSAWS transcriptions."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.columns import (
    END,
    START,
    first_data_row,
    phase_column,
    time_column,
    unit_of,
    video_column,
)
from engine.data.labels.table import TITLE_ROWS, Row, Table, words
from engine.errors import BadInput


@dataclass(frozen=True)
class Layout:
    start: int = 0
    end: int = 1
    phase: int = 2
    video: int | None = None
    unit: str | None = None
    """`frames`, `seconds` or `milliseconds`, if the header says."""


def read_boris(table: Table) -> list[Annotation] | None:
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        headings = [words(cell) for cell in header]
        layout = _layout(table, index)
        if layout and ("behavior", "type") in headings and ("behavior",) in headings:
            kind = headings.index(("behavior", "type"))
            rows = table.below(index, len(header))
            states = [(line, cells) for line, cells in rows if cells[kind].upper() != "POINT"]
            layout = replace(layout, phase=headings.index(("behavior",)))
            return _read(table, "BORIS export", layout, states)
    return None


def read_segment_table(table: Table) -> list[Annotation] | None:
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        if layout := _layout(table, index):
            return _read(table, "segment table", layout, table.below(index, len(header)))
    rows = _rows_without_header(table)
    return _read(table, "segment table", Layout(), rows) if rows else None


def read_jigsaws(table: Table) -> list[Annotation] | None:
    rows = _rows_without_header(table)
    if not rows:
        return None
    from_one = all(re.fullmatch(r"0*[1-9]\d*", cell) for _, cells in rows for cell in cells[:2])
    gestures = all(re.fullmatch(r"[Gg]\d+", cells[2]) for _, cells in rows)
    if not from_one or not (gestures or table.separator == " "):
        return None
    return [_annotation(table, "JIGSAWS", Layout(unit="frames"), rows).counted_from_one()]


def _layout(table: Table, index: int) -> Layout | None:
    """The columns, if row `index` is a header of segments."""
    line, header = table.rows[index]
    start, end, phase = time_column(header, START), time_column(header, END), phase_column(header)
    if start is None or end is None:
        return None
    if phase is None:
        others = [
            column for column, cell in enumerate(header) if cell and column not in (start, end)
        ]
        if len(others) != 1:
            return None
        phase = others[0]
    units = {unit_of(header[start]), unit_of(header[end])} - {None}
    if len(units) > 1:
        raise table.error(line, f"'{header[start]}' and '{header[end]}' differ in unit; use one")
    return Layout(start, end, phase, video_column(header), units.pop() if units else None)


def _rows_without_header(table: Table) -> list[Row]:
    first = first_data_row(table, numbers=2)
    return [] if first is None else table.below(first - 1, 3)


def _read(table: Table, format: str, layout: Layout, rows: list[Row]) -> list[Annotation]:
    by_video = defaultdict(list)
    for line, cells in rows:
        by_video["" if layout.video is None else cells[layout.video]].append((line, cells))
    if not by_video:
        raise BadInput(f"{table.path}: has a header but no phases; add a row for each segment")
    if "" in by_video and len(by_video) == 2:  # the only video is named once, not in every row
        by_video = defaultdict(list, {max(by_video): rows})
    if "" in by_video and len(by_video) > 2:
        raise table.error(by_video[""][0][0], "names no video; fill in that column in every row")
    return [
        replace(_annotation(table, format, layout, rows), video=video)
        for video, rows in by_video.items()
    ]


def _annotation(table: Table, format: str, layout: Layout, rows: list[Row]) -> Annotation:
    if layout.unit is None:
        return _by_values(table, format, layout, rows)
    spans = []
    for line, cells in rows:
        first, last, phase = cells[layout.start], cells[layout.end], cells[layout.phase]
        if not phase:
            raise table.error(line, "names no phase; name one, or remove the row")
        read = table.frame if layout.unit == "frames" else table.time
        start, end = read(line, first), read(line, last)
        if end < start:
            raise table.error(line, f"ends at {last}, before its start at {first}; correct one")
        if layout.unit == "frames":
            end += 1
        elif layout.unit == "milliseconds":
            start, end = start / 1000, end / 1000
        spans.append(Span(start, end, phase, f"line {line}"))
    return Annotation(table.path, format, "frames" if layout.unit == "frames" else "seconds", spans)


def _by_values(table: Table, format: str, layout: Layout, rows: list[Row]) -> Annotation:
    """Clock times and fractions are seconds. Whole numbers are frames, unless the video objects."""
    in_seconds = _annotation(table, format, replace(layout, unit="seconds"), rows)
    clock_times = any(":" in cells[layout.end] for _, cells in rows)
    if clock_times or any(span.start % 1 or span.stop % 1 for span in in_seconds.spans):
        return in_seconds
    in_frames = _annotation(table, format, replace(layout, unit="frames"), rows)
    return replace(in_frames, other_readings=(in_seconds,))
