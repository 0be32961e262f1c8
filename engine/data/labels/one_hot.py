"""Tables with a row for each frame and a column for each phase, in which 1 marks the phase."""

from dataclasses import replace

from engine.data.labels.annotation import Annotation, Span, merge_runs
from engine.data.labels.columns import (
    END,
    START,
    class_columns,
    frame_column,
    is_remark,
    phase_columns,
    time_columns,
    track_columns,
    video_columns,
    words,
)
from engine.data.labels.frame_tables import read_frames
from engine.data.labels.grouping import rows_by_video
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable
from engine.data.labels.timing import timing_of_rows

FORMAT = "one-hot table"
_WORDS = {"true": 1, "false": 0, "": 0}
# DeepEthogram writes -1 where a behaviour is yet to be labelled.
_MARKS = (1, 0, -1)
_ROW_NUMBERS = ((), ("unnamed", "0"), ("index",), ("idx",))
_JOINT = "\n"


def read_one_hot(table: TextTable) -> list[Annotation] | None:
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        opening = table.rows[index + 1 : index + 200]
        ids = [str(number) for number in range(len(header))]
        if len(header) > 2 and _are_marks(table, [table.rows[index], *opening], ids, sparse=False):
            return _read(table, ids, table.below(index - 1, len(ids)))
        is_segments = time_columns(header, START) and time_columns(header, END)
        chosen = table.choices.among("column", header)
        if not (is_segments or chosen) and _heads_phases(table, header, opening):
            return _read(table, header, table.below(index, len(header)))
        if table.number(header[0]) is not None:
            break
    return None


def _heads_phases(table: TextTable, header: list[str], rows: list[TextRow]) -> bool:
    columns = _phases(header)
    if len(columns) < 2 or not rows or not _are_marks(table, rows[:10], header):
        return False
    if table.separator == " " and any(len(cells) != len(header) for _, cells in rows):
        return False
    if table.number(header[0]) is not None:  # This is a row of data, unless it counts up from 0.
        return header == [str(number) for number in range(len(header))] and len(header) > 2
    if not phase_columns(header):
        return True
    # Beside `phase`, columns of 0 and 1 are flags. But a behaviour may be called `step`.
    marked = (sum(_mark(table, cells, column) == 1 for column in columns) for _, cells in rows)
    return set(phase_columns(header)) <= set(columns) and set(marked) == {1}


def _are_marks(
    table: TextTable, rows: list[TextRow], header: list[str], sparse: bool = True
) -> bool:
    """Tell whether the rows hold only marks. If `sparse`, an empty cell may stand for 0."""
    columns = _phases(header)
    marks = {_mark(table, cells, column) for _, cells in rows for column in columns}
    filled = [len(cells) == len(header) and all(cells) for _, cells in rows]
    some = any(any(cells[column : column + 1]) for _, cells in rows for column in columns)
    return marks.issubset(_MARKS) and (some if sparse else all(filled))


def _phases(header: list[str]) -> list[int]:
    others = {*video_columns(header), *track_columns(header, "subject")}
    return [c for c in class_columns(header) if c not in others and not is_remark(header[c])]


def _mark(table: TextTable, cells: list[str], column: int) -> float | None:
    cell = cells[column].lower() if column < len(cells) else ""
    return _WORDS[cell] if cell in _WORDS else table.number(cell)


def _read(table: TextTable, header: list[str], rows: list[TextRow]) -> list[Annotation]:
    frame = frame_column(header)
    if frame is None and words(header[0]) in _ROW_NUMBERS and any(row[0] for _, row in rows):
        frame = 0
    columns = _phases(header)
    annotations = []
    for video, own in rows_by_video(table, header, rows, frame or 0).items():
        phases = [_marked(table, header, columns, row) for row in own]
        if frame is None:
            frames = list(range(len(own)))
            runs = merge_runs((n, n + 1, phases[n], own[n][0]) for n in frames)
            annotation = Annotation(table.path, FORMAT, "frames", runs, complete=True)
        else:
            frames = [table.frame(line, cells[frame]) for line, cells in own]
            named = [(line, [cells[frame], phases[n]]) for n, (line, cells) in enumerate(own)]
            annotation = read_frames(table, named, 0, 1).changed(format=FORMAT)
        annotation = replace(annotation, timing=timing_of_rows(table, header, own, frames))
        annotations.append(annotation.with_spans(_one_for_each_phase).of_video(video))
    return annotations


def _marked(table: TextTable, header: list[str], columns: list[int], row: TextRow) -> str:
    """Return the names of all the phases that a row marks, as one string."""
    line, cells = row
    names = []
    for column in columns:
        mark = _mark(table, cells, column)
        if mark not in _MARKS:
            problem = f"'{cells[column][:40]}' under '{header[column]}' is not 0 or 1; correct it"
            raise table.error(line, problem)
        if mark == 1:
            names.append(header[column].replace(_JOINT, " "))
    return _JOINT.join(names) or _JOINT  # A row without marks still counts as a frame.


def _one_for_each_phase(span: Span) -> list[Span]:
    return [span._replace(phase=phase) for phase in dict.fromkeys(span.phase.split(_JOINT))]
