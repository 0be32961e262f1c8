"""One label a line, as in MS-TCN's ground truth, and MS-TCN's results."""

from collections import Counter
from dataclasses import replace
from itertools import takewhile

from engine.data.labels.annotation import Annotation, merge_runs
from engine.data.labels.columns import phase_column, video_columns
from engine.data.labels.other_text import is_name, refuse_unless_frames
from engine.data.labels.table import TITLE_ROWS, USUAL_TITLES, TextTable

MS_TCN_RESULT = "### Frame level recognition: ###"

Lines = list[tuple[int, str]]


def read_one_label_a_line(table: TextTable) -> list[Annotation] | None:
    if table.text.startswith(MS_TCN_RESULT):
        return [_in_sequence(table, [(line, cell) for line, cells in table.rows for cell in cells])]
    if _has_columns(table):
        return None
    lines = table.text.split("\n")
    labels = [(line, _label(lines[line - 1])) for line, _ in table.rows]
    counts = Counter(label for _, label in labels)
    above = _lines_above_labels(labels, counts)
    top = labels[above - 1][0] if above else 0
    labels = labels[above:]
    if not labels:
        return None
    lone = list(takewhile(lambda row: counts[row[1]] == 1, labels[:-1][:USUAL_TITLES]))
    refuse_unless_frames(table, labels)

    # Only the video's length can tell a title from a phase, or an empty line from an empty label.
    by_line = dict(labels)
    with_gaps = [(line, by_line.get(line, "")) for line in range(top + 1, labels[-1][0] + 1)]
    annotation = _in_sequence(table, labels)
    others = []
    if len(with_gaps) > len(labels):
        others.append(_in_sequence(table, with_gaps).noting("empty lines are unlabelled frames"))
        annotation = annotation.noting("empty lines are skipped")
    for count, (line, _) in enumerate(lone, 1):
        untitled = _in_sequence(table, labels[count:])
        others.append(untitled.noting(f"the text up to line {line} is a title"))
    if lone and len(labels) > TITLE_ROWS:
        annotation = annotation.noting("the first line is a frame's label, and not a title")
    return [replace(annotation, other_readings=tuple(others))]


def _lines_above_labels(labels: Lines, counts: Counter[str]) -> int:
    """Count the lines above the labels, which end in a heading or are a title."""
    for index, (_, label) in enumerate(labels[:TITLE_ROWS]):
        if counts[label] == 1 and phase_column([label]) is not None:
            return index + 1
    dated_title = len(labels) > TITLE_ROWS and not is_name(labels[0][1])
    return int(dated_title and counts[labels[0][1]] == 1 and is_name(labels[-1][1]))


def _has_columns(table: TextTable) -> bool:
    """Tell whether the text is a table of several columns, and not a list of names."""
    rows = [[cell for cell in cells if cell] for _, cells in table.rows[: 2 * TITLE_ROWS]]
    rows = [cells for cells in rows if cells[1:]]
    numbers = max((sum(table.number(cell) is not None for cell in row) for row in rows), default=0)
    if table.separator == " ":
        return numbers >= 3
    headed = any(phase_column(row) is not None or video_columns(row) for row in rows[:1])
    return numbers >= 1 or (headed and rows.count(rows[0]) == 1)


def _label(line: str) -> str:
    return line.strip().strip(',;"').strip()


def _in_sequence(table: TextTable, labels: Lines) -> Annotation:
    spans = merge_runs((i, i + 1, label, line) for i, (line, label) in enumerate(labels))
    return Annotation(table.path, "one label a line", "frames", spans, complete=True)
