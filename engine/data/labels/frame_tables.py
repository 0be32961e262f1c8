"""Formats with one frame a row: frame tables, and one label a line."""

import math
from dataclasses import replace
from itertools import pairwise
from statistics import median_low

from engine.data.labels.annotation import Annotation, merge_runs
from engine.data.labels.columns import first_data_row, frame_column, phase_column
from engine.data.labels.table import TITLE_ROWS, Row, Table

MS_TCN_RESULT = "### Frame level recognition: ###"


def read_frame_table(table: Table) -> list[Annotation] | None:
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        frame, phase = frame_column(header), phase_column(header)
        if frame is not None and phase is None and len(header) == 2:
            phase = 1 - frame
        if frame is not None and phase is not None:
            return _read_frames(table, table.below(index, len(header)), frame, phase)

    first = first_data_row(table, numbers=1)
    if first is None:
        return None
    opening = [cells for _, cells in table.rows[first : first + 50]]
    if table.separator == " " and len({cells[0] for cells in opening}) < len(opening):
        return None  # lines such as `1 Preparation` repeat: the number is part of the name
    return _read_frames(table, table.below(first - 1, 2), 0, 1)


def _read_frames(table: Table, rows: list[Row], frame: int, phase: int) -> list[Annotation] | None:
    """A row holds until the next one, unless rows are missing between the two."""
    listed = sorted((table.frame(line, cells[frame]), line, cells[phase]) for line, cells in rows)
    if not listed:
        return None
    frames, lines, phases = zip(*listed, strict=True)
    steps = [after - before for before, after in pairwise(frames)]
    if 0 in steps:
        twice = steps.index(0)
        raise table.error(
            lines[twice + 1], f"frame {frames[twice]} is also on line {lines[twice]}; keep one"
        )

    step = median_low(steps or [1])
    only_changes = len(set(steps)) > 1 and all(one != other for one, other in pairwise(phases))
    if only_changes:
        stops = [*frames[1:], math.inf]
    else:
        reaches = [gap if gap < 2 * step else step for gap in [*steps, step]]
        stops = [start + reach for start, reach in zip(frames, reaches, strict=True)]
    spans = merge_runs(zip(frames, stops, phases, lines, strict=True))
    held = stops[-1] - frames[-1] - 1 if phases[-1] else 0
    annotation = Annotation(table.path, "frame table", "frames", spans, held=held)
    if frames[0] == 1 and step == 1:
        annotation = replace(annotation, other_readings=(annotation.counted_from_one(),))
    return [annotation]


def read_one_label_a_line(table: Table) -> list[Annotation] | None:
    if table.text.startswith(MS_TCN_RESULT):
        return [_in_sequence(table, [(line, cell) for line, cells in table.rows for cell in cells])]
    if _has_columns(table):
        return None
    lines = table.text.split("\n")
    labels = [(line, _label(lines[line - 1])) for line, _ in table.rows]
    opening = [label for _, label in labels[:TITLE_ROWS]]
    heading = next((i for i, label in enumerate(opening) if _is_heading(label, labels)), -1)
    labels = labels[heading + 1 :]
    if not labels:
        return None

    # Only the video's length can tell a title from a phase, or an empty line from an empty label.
    top = table.rows[heading][0] if heading >= 0 else 0
    by_line = dict(labels)
    with_gaps = [(line, by_line.get(line, "")) for line in range(top + 1, labels[-1][0] + 1)]
    others = [with_gaps] if len(with_gaps) > len(labels) else []
    if len(labels) > 1 and all(label != labels[0][1] for _, label in labels[1:]):
        others.append(labels[1:])
    readings = tuple(_in_sequence(table, other) for other in others)
    return [replace(_in_sequence(table, labels), other_readings=readings)]


def _has_columns(table: Table) -> bool:
    """Whether rows hold numbers beside other cells, as no list of names does."""
    rows = [[cell for cell in cells if cell] for _, cells in table.rows[: 2 * TITLE_ROWS]]
    numbers = max((sum(table.number(c) is not None for c in r) for r in rows if r[1:]), default=0)
    return numbers >= (3 if table.separator == " " else 1)


def _label(line: str) -> str:
    return line.strip().strip(',;"').strip()


def _is_heading(label: str, labels: list[tuple[int, str]]) -> bool:
    return phase_column([label]) is not None and sum(label == other for _, other in labels) == 1


def _in_sequence(table: Table, labels: list[tuple[int, str]]) -> Annotation:
    spans = merge_runs((i, i + 1, label, line) for i, (line, label) in enumerate(labels))
    return Annotation(table.path, "one label a line", "frames", spans, complete=True)
