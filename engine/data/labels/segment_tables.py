"""Formats with one segment a row: segment tables, JIGSAWS transcriptions and ranges."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.columns import (
    END,
    START,
    frame_column,
    time_columns,
    unit_of,
)
from engine.data.labels.grouping import rows_by_video
from engine.data.labels.other_text import refuse_unless_names
from engine.data.labels.phase_column import choose_phase_column, find_phase_column
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable
from engine.data.labels.timing import Timing, timing_of_rate

# A video's picture may start this long after its sound, and so may the times of its first frame.
LATEST_PICTURE_SECONDS = 10
_TIME = r"\d+(?::\d+)*(?:\.\d+|,\d+(?=[-–—;\s]))?"
_RANGE = re.compile(
    rf'"?({_TIME})\s*(?:-->|->|[-–—~]|\.\.|to)\s*({_TIME})"?(?:[\s,;|]|:\s)[\s,;|]*"?(.*?)[\s",;]*'
)


@dataclass(frozen=True)
class Layout:
    start: int = 0
    end: int = 1
    phase: int = 2
    unit: str | None = None
    """The unit is `frames`, `seconds` or `milliseconds`, or None if the header names none."""


def read_segment_table(table: TextTable) -> list[Annotation] | None:
    for index in range(min(TITLE_ROWS, len(table.rows))):
        if layouts := find_layouts(table, index):
            return _read_headed(table, index, layouts)
    rows = _rows_without_header(table)
    return [_by_values(table, "segment table", Layout(), rows)] if rows else None


def read_jigsaws(table: TextTable) -> list[Annotation] | None:
    rows = _rows_without_header(table)
    if not rows:
        return None
    gestures = all(re.fullmatch(r"[Gg]\d+", cells[2]) for _, cells in rows)
    if not _may_count_from_one(rows) or not (gestures or table.separator == " "):
        return None
    return [_by_values(table, "JIGSAWS", Layout(), rows, from_one=True)]


def read_ranges(table: TextTable) -> list[Annotation] | None:
    """Read lines such as `1-100 idle`, as in the Breakfast data set, or `0:00 - 0:04 idle`."""
    opening = [_RANGE.fullmatch(line) for line in table.opening]
    found = [match.group(1, 2) for match in opening if match]
    first = next((index for index, match in enumerate(opening) if match), len(opening))
    titled = first < TITLE_ROWS and not any(line[0].isdigit() for line in table.opening[:first])
    # Lines such as `1-2 handover` that repeat are names.
    if not found or not titled or len(set(found)) < len(found) or first > len(found) + 2:
        return None

    lines = table.text.split("\n")
    rows: list[TextRow] = []
    for line, _ in table.rows:
        if match := _RANGE.fullmatch(lines[line - 1].strip()):
            rows.append((line, list(match.groups())))
        elif rows:
            raise table.error(line, "is no range, as the others are; write it like '1-100 idle'")
    refuse_unless_names(table, [(line, cells[2]) for line, cells in rows])
    if not rows:
        return None
    return [_by_values(table, "ranges", Layout(), rows, from_one=_may_count_from_one(rows))]


def find_layouts(table: TextTable, index: int) -> list[Layout]:
    """Return a layout for each pair of a start and an end column that row `index` heads."""
    starts, ends = _bound_columns(table, index)
    phase = find_phase_column(table, index, starts + ends) if starts and ends else None
    return [] if phase is None else [replace(x, phase=phase) for x in find_bounds(table, index)]


def _bound_columns(table: TextTable, index: int) -> tuple[list[int], list[int]]:
    _, header = table.rows[index]
    ends = time_columns(header, END)
    return time_columns(header, START) or (_frame_as_start(table, index) if ends else []), ends


def find_bounds(table: TextTable, index: int) -> list[Layout]:
    """Return the same layouts without a column of phases."""
    line, header = table.rows[index]
    starts, ends = _bound_columns(table, index)
    if not starts or not ends:
        return []
    layouts = []
    for start in starts:
        unit = unit_of(header[start])
        alike = [end for end in ends if unit_of(header[end]) == unit]
        unsaid = [end for end in ends if None in (unit, unit_of(header[end]))]
        if partners := alike or unsaid:
            end = partners[0]
            layouts.append(Layout(start, end, unit=unit or unit_of(header[end])))
    if not layouts:
        raise table.error(
            line, f"'{header[starts[0]]}' and '{header[ends[0]]}' differ in unit; use one"
        )
    return layouts


def read_segments(table: TextTable, format: str, layout: Layout, rows: list[TextRow]) -> Annotation:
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
    if layout.unit == "milliseconds" and all(span.stop < 1 for span in spans):
        table.refuse_grouped_milliseconds(rows[spans.index(max(spans))], layout.end)
    if layout.unit != "frames":
        return Annotation(table.path, format, "seconds", spans)
    if not _share_their_ends(spans):
        return Annotation(table.path, format, "frames", spans)
    spans = [span._replace(stop=span.stop - 1) for span in spans]
    note = "segments start at the frame that ends the one before, so ends are not included"
    return Annotation(table.path, format, "frames", spans, ends_excluded=True, notes=(note,))


def _share_their_ends(spans: list[Span]) -> bool:
    """Tell whether more segments start on another's last frame than on the frame after it."""
    if any(span.stop - span.start == 1 for span in spans):  # This one would be left no frame.
        return False
    starts = {span.start for span in spans}
    shared = sum(span.stop - 1 in starts for span in spans)
    return shared > sum(span.stop in starts for span in spans)


def with_phases(table: TextTable, rows: list[TextRow], phase: int) -> list[TextRow]:
    """Drop the rows that a chosen column leaves empty, as they are there for another column."""
    filled = [(line, cells) for line, cells in rows if cells[phase]]
    return filled if filled and table.choices.column else rows


def _read_headed(table: TextTable, index: int, layouts: list[Layout]) -> list[Annotation]:
    _, header = table.rows[index]
    phase, notes = choose_phase_column(table, index, layouts[0].phase)
    layout = replace(layouts[0], phase=phase)
    if layout.start == frame_column(header):
        notes.append(f"each segment runs from '{header[layout.start]}' to '{header[layout.end]}'")
    filled = with_phases(table, table.below(index, len(header)), phase)
    videos = rows_by_video(table, header, filled, layout.start)
    annotations = []
    for video, rows in videos.items():
        annotation = read_segments(table, "segment table", layout, rows)
        timing = _timing(table, layouts, rows)
        if timing is None and annotation.unit == "frames":
            timing = timing_of_rate(table, header, rows, annotation.end)
        annotations.append(replace(annotation, timing=timing).of_video(video).noting(*notes))
    return annotations


def _frame_as_start(table: TextTable, index: int) -> list[int]:
    """Return the `frame` column as the column of starts, unless it counts frame by frame."""
    column = frame_column(table.rows[index][1])
    if column is None:
        return []
    opening = [cells for _, cells in table.rows[index + 1 : index + 10] if cells[column:]]
    frames = [table.number(cells[column]) or 0 for cells in opening]
    counts = len(frames) > 2 and all(after == before + 1 for before, after in pairwise(frames))
    return [] if counts else [column]


def _timing(table: TextTable, layouts: list[Layout], rows: list[TextRow]) -> Timing | None:
    """Return the frames' times, if the rows give their bounds both in frames and in time."""
    framed = next((one for one in layouts if one.unit == "frames"), None)
    timed = next((one for one in layouts if one.unit != "frames"), None)
    if framed is None or timed is None:
        return None
    columns = (framed.start, framed.end, timed.start, timed.end)
    numbers = [[table.number(cells[column]) for column in columns] for _, cells in rows]
    bounds = sorted([value for value in row if value is not None] for row in numbers)
    if any(len(row) < len(columns) for row in bounds):
        return None
    # The end's time is that of the frame after the segment, unless a neighbour shows otherwise.
    included = any(
        later[0] == earlier[1] or (later[0] == earlier[1] + 1 and later[2] > earlier[3])
        for earlier, later in pairwise(bounds)
    )
    times = {last + (not included): end for _, last, _, end in bounds}
    times |= {first: start for first, _, start, _ in bounds}
    per_second = 1000 if timed.unit == "milliseconds" else 1
    seconds = {frame: time / per_second for frame, time in times.items()}
    return Timing.through(seconds, LATEST_PICTURE_SECONDS)


def _rows_without_header(table: TextTable) -> list[TextRow]:
    first = table.first_data_row(numbers=2)
    if first is None:
        return []
    rows = table.below(first - 1, 3)
    refuse_unless_names(table, [(line, cells[2]) for line, cells in rows])
    return rows


def _may_count_from_one(rows: list[TextRow]) -> bool:
    return all(re.fullmatch(r"0*[1-9]\d*", cell) for _, cells in rows for cell in cells[:2])


def _by_values(
    table: TextTable, format: str, layout: Layout, rows: list[TextRow], from_one: bool = False
) -> Annotation:
    """Read segments without a unit: times and fractions as seconds, whole numbers as frames."""
    in_seconds = read_segments(table, format, replace(layout, unit="seconds"), rows)
    if any(":" in cells[layout.end] for _, cells in rows):
        return in_seconds
    in_seconds = in_seconds.noting("the numbers have no unit, and are read as seconds")
    if any(span.start % 1 or span.stop % 1 for span in in_seconds.spans):
        return in_seconds
    in_frames = read_segments(table, format, replace(layout, unit="frames"), rows)
    if from_one and not in_frames.ends_excluded:
        in_frames = in_frames.counted_from_one()
    in_frames = in_frames.noting(
        f"the numbers have no unit, and are read as frames from {in_frames.first_frame}"
        + ", end included" * (not in_frames.ends_excluded)
    )
    if format == "JIGSAWS":
        in_seconds = replace(in_seconds, format="segment table")
        in_frames = replace(in_frames, format=format if in_frames.first_frame else "segment table")
    return replace(in_frames, other_readings=(in_seconds,), unit_is_guessed=True)
