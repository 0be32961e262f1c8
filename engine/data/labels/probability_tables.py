"""Another model's class probabilities: a table or an array with a row for each frame."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.base import limits
from engine.base.errors import BadInput
from engine.data.labels.arrays import holds_labels, open_array
from engine.data.labels.columns import (
    END,
    START,
    class_columns,
    frame_column,
    time_column,
    video_columns,
)
from engine.data.labels.stated_rate import stated_rate
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable, read_text
from engine.data.labels.timing import Timing, timing_of_rows
from engine.records.segments import Probabilities


@dataclass(frozen=True, eq=False)
class ProbabilityTable:
    classes: list[str]
    probabilities: Probabilities
    frames: NDArray[np.integer]
    """These are the frame numbers of the rows."""
    timing: Timing | None = None
    """This gives the frames' times, if a column states them or their rate."""


def read_probability_table(path: Path) -> ProbabilityTable | None:
    """Read probabilities, or logits if any is negative. Return None for hard labels."""
    if path.suffix.lower() == ".npy":
        values = open_array(path)
        return None if holds_labels(values) else _read_array(path, values)
    if path.suffix.lower() in (".json", ".eaf"):
        return None
    table = TextTable(path, read_text(path))
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        following = table.rows[index + 1 : index + 10]
        if _heads_classes(table, header, following):
            return _read_rows(table, header, table.below(index, len(header)))
        if _sum_to_one(table, [table.rows[index], *following], list(range(len(header)))):
            return _read_rows(table, _ids(len(header)), table.below(index - 1, len(header)))
        if any(table.number(cell) is not None for cell in header[:1]):
            break
    return None


def _heads_classes(table: TextTable, header: list[str], rows: list[TextRow]) -> bool:
    columns = class_columns(header)
    if not rows or len(columns) < 2 or (table.separator == " " and len(rows[0][1]) != len(header)):
        return False
    first_row = rows[0][1]
    if any(c >= len(first_row) or table.number(first_row[c]) is None for c in columns[:2]):
        return False
    names = [header[column] for column in columns]
    numbered = names in (_ids(len(names)), _ids(len(names) + 1)[1:])
    if numbered or None not in (time_column(header, START), time_column(header, END)):
        return _sum_to_one(table, rows, columns)
    return any(table.number(name) is None for name in names) and table.number(header[0]) is None


def _sum_to_one(table: TextTable, rows: list[TextRow], columns: list[int]) -> bool:
    totals = (
        sum(table.number(cells[column]) or 0 for column in columns if column < len(cells))
        for _, cells in rows
    )
    numeric = all(table.number(cell) is not None for cell in rows[0][1][-1:])
    return len(columns) > 1 and numeric and all(abs(total - 1) < 0.05 for total in totals)


def _read_rows(table: TextTable, header: list[str], rows: list[TextRow]) -> ProbabilityTable:
    columns = class_columns(header)
    values = np.empty((len(rows), len(columns)))
    for index, (line, cells) in enumerate(rows):
        numbers = [table.number(cells[column]) for column in columns]
        if None in numbers:
            column = columns[numbers.index(None)]
            raise table.error(
                line, f"'{cells[column][:40]}' under '{header[column]}' is no number; correct it"
            )
        values[index] = numbers

    _refuse_other_numbers(table, [header[column] for column in columns], values)
    for column in set(video_columns(header)) - set(columns):
        if len({cells[column] for _, cells in rows}) > 1:
            raise BadInput(
                f"{table.path}: holds several videos; save the predictions of each in its own file"
            )

    frames = np.arange(len(rows))
    if (numbering := frame_column(header)) is not None:
        listed = np.array([table.frame(line, cells[numbering]) for line, cells in rows], float)
        if len(disorder := np.flatnonzero(np.diff(listed) <= 0)):
            raise table.error(rows[disorder[0] + 1][0], "is out of order; sort the rows by frame")
        if listed[-1] > limits.VIDEO_FRAMES:
            raise table.error(rows[-1][0], "has a frame number beyond any video; correct it")
        counts_from_one = np.array_equal(listed, frames + 1)
        frames = frames if counts_from_one else listed.astype(np.intp)
    checked = _checked(table.path, [header[column] for column in columns], values, frames)
    timing = timing_of_rows(table, header, rows, frames.tolist())
    if timing is None and (fps := stated_rate(table)):
        timing = Timing.at(fps, frames[-1] + 1)
    return replace(checked, timing=timing)


def _refuse_other_numbers(table: TextTable, names: list[str], values: Probabilities) -> None:
    """Refuse a column of counts or times, which would win every frame if taken for a class."""
    shares = ((values >= 0) & (values <= 1)).all(axis=0)
    if 1 < shares.sum() < len(names) and np.allclose(values[:, shares].sum(axis=1), 1, atol=0.05):
        raise BadInput(
            f"{table.path}: the column '{names[shares.argmin()]}' holds no probabilities, as the "
            "others do; remove it, or head it 'frame' if it numbers the frames"
        )


def _read_array(path: Path, values: NDArray) -> ProbabilityTable:
    shaped = values.ndim == 2 and len(values) and values.shape[1] <= limits.PHASES
    if not shaped or not values.size or values.dtype.kind not in "biuf":
        raise BadInput(f"{path}: not an array of numbers shaped (frames, classes); save it as one")
    probabilities = np.array(values, dtype=np.float64)
    return _checked(path, _ids(values.shape[1]), probabilities, np.arange(len(values)))


def _checked(
    path: Path, classes: list[str], values: Probabilities, frames: NDArray[np.integer]
) -> ProbabilityTable:
    if not np.isfinite(values).all():
        raise BadInput(f"{path}: holds values that are not finite; check the model's output")
    if values.min() < 0:
        values = np.exp(values - values.max(axis=1, keepdims=True))
        values /= values.sum(axis=1, keepdims=True)
    return ProbabilityTable(classes, values, frames)


def _ids(count: int) -> list[str]:
    return [str(number) for number in range(count)]
