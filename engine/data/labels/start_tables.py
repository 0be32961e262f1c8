"""Tables that give only the time at which each phase starts, or the phase at each time."""

import math
from dataclasses import replace
from itertools import pairwise
from statistics import median_low

from engine.data.labels.annotation import Annotation, Unit, merge_runs
from engine.data.labels.columns import (
    DURATION,
    END,
    START,
    TIME,
    frame_column,
    time_columns,
    unit_of,
)
from engine.data.labels.extra_columns import check_extra_columns, refuse_events
from engine.data.labels.frame_tables import CONVINCING_REPEATS, HOLDS, come_in_pairs
from engine.data.labels.grouping import rows_by_video
from engine.data.labels.other_text import refuse_prose, refuse_unless_names
from engine.data.labels.phase_column import choose_phase_column, find_phase_column
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable

FORMAT = "table of starts"


def read_start_table(table: TextTable) -> list[Annotation] | None:
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        if frame_column(header) is not None or time_columns(header, (*END, *DURATION)):
            return None
        starts = time_columns(header, (*START, *TIME, "seconds", "sec"))
        below = table.rows[index + 1 : index + 2]
        if starts and any(table.number(cell) is not None for _, row in below for cell in row):
            phase = find_phase_column(table, index, starts)
            if phase is not None and phase not in starts:
                return _read_headed(table, index, starts[0], phase)

    first = table.first_data_row(numbers=1)
    if first is None or ":" not in table.rows[first][1][0]:
        return None
    rows = table.below(first - 1, 2)
    refuse_prose(table, [(line, cells[1]) for line, cells in rows])
    return [_read(table, ["time", "2nd"], rows, 0, 1)]


def _read_headed(table: TextTable, index: int, start: int, phase: int) -> list[Annotation]:
    _, header = table.rows[index]
    phase, notes = choose_phase_column(table, index, phase)
    videos = rows_by_video(table, header, table.below(index, len(header)), start)
    return [
        _read(table, header, rows, start, phase).of_video(video).noting(*notes)
        for video, rows in videos.items()
    ]


def _read(
    table: TextTable, header: list[str], rows: list[TextRow], start: int, phase: int
) -> Annotation:
    refuse_unless_names(table, [(line, cells[phase]) for line, cells in rows])
    said = unit_of(header[start])
    read = table.frame if said == "frames" else table.time
    starts = [read(line, cells[start]) for line, cells in rows]
    notes = check_extra_columns(table, header, rows, starts, [start, phase])
    clocked = any(":" in cells[start] for _, cells in rows)
    guessed = said is None and not clocked and not any(value % 1 for value in starts)
    unit: Unit = "frames" if said == "frames" or guessed else "seconds"
    if said is None and not clocked:
        notes.append(f"the numbers have no unit, and are read as {unit}")
    if said == "milliseconds":
        table.refuse_grouped_milliseconds(max(zip(starts, rows, strict=True))[1], start)
        starts = [value / 1000 for value in starts]

    listed = sorted((at, line, row[phase]) for at, (line, row) in zip(starts, rows, strict=True))
    annotation = _held(table, unit, listed)
    return replace(annotation, unit_is_guessed=guessed).noting(*notes)


def _held(table: TextTable, unit: Unit, listed: list[tuple[float, int, str]]) -> Annotation:
    """Let each row hold until the next, or for one step if the rows are samples."""
    starts, lines, phases = zip(*listed, strict=True)
    refuse_events(table, phases)
    for (before, above, _), (after, line, _) in pairwise(listed):
        if before == after:
            raise table.error(
                line,
                f"starts when line {above} does; keep one, or add a column headed 'video' if "
                "they are of two videos",
            )
    gaps = [after - before for before, after in pairwise(starts)]
    step = median_low(gaps or [1])
    # Rounded times, such as 0.03 and 0.04 at 30 fps, make a steady step look uneven.
    regular = [0.6 < gap / step < 1.6 for gap in gaps]
    repeated = [before == after for before, after in pairwise(phases)]
    repeats = sum(map(all, zip(regular, repeated, strict=True)))
    stops, note = [*starts[1:], math.inf], HOLDS
    if repeats >= CONVINCING_REPEATS and 2 * repeats >= len(gaps):
        stops = [
            stop if stop - start < 1.6 * step else start + step
            for start, stop in zip(starts, stops, strict=True)
        ]
        note = f"each row labels {step:.3g} {unit}"
    elif come_in_pairs(phases):
        raise table.error(
            lines[1],
            "the rows come in pairs that could be starts and ends; write a row for each segment "
            "under 'start_s,end_s,phase'",
        )
    spans = merge_runs(zip(starts, stops, phases, lines, strict=True))
    held = 0 if note == HOLDS else step - (unit == "frames")
    return Annotation(table.path, FORMAT, unit, spans, held=held, notes=(note,))
