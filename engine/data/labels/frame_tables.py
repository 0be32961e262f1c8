"""Frame tables: a row for every frame, for every n-th, or for each change of phase."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median_low

from engine.data.labels.annotation import Annotation, merge_runs
from engine.data.labels.columns import (
    frame_column,
    phase_column,
)
from engine.data.labels.extra_columns import check_extra_columns, refuse_events
from engine.data.labels.grouping import rows_by_video
from engine.data.labels.other_text import refuse_prose, refuse_unless_names
from engine.data.labels.phase_column import choose_phase_column, find_phase_column
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable
from engine.data.labels.timing import timing_of_rows

FORMAT = "frame table"
HOLDS = "each row starts a phase, which lasts until the next row or the video's end"
# So many rows, each one step after another of its phase, show that a table was sampled.
CONVINCING_REPEATS = 4
# Changes of phase seldom come at so many equal steps.
CONVINCING_STEPS = 5


def read_frame_table(table: TextTable) -> list[Annotation] | None:
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        frame = frame_column(header)
        phase = None if frame is None else find_phase_column(table, index, [frame])
        if frame is not None and len(header) == 2 and not header[1 - frame]:
            phase = 1 - frame
        if frame is not None and phase is not None:
            return _read_headed(table, index, frame, phase)

    first = table.first_data_row(numbers=1)
    if first is None:
        return None
    opening = [cells for _, cells in table.rows[first : first + 50]]
    if table.separator == " " and len({cells[0] for cells in opening}) < len(opening):
        return None  # Lines such as `1 Preparation` repeat: the number is part of the name.
    rows = table.below(first - 1, 2)
    if len(rows) < 2:
        return None
    names = [(line, cells[1]) for line, cells in rows]
    all_differ = len({name for _, name in names}) == len(names)
    (refuse_prose if all_differ else refuse_unless_names)(table, names)
    frames = [table.frame(line, cells[0]) for line, cells in rows]
    check_extra_columns(table, ["frame", "2nd"], rows, frames, [0])
    annotation = read_frames(table, rows, 0, 1)
    return [replace(annotation, unit_is_guessed=annotation.sampled_until is None)]


def _read_headed(table: TextTable, index: int, frame: int, phase: int) -> list[Annotation]:
    _, header = table.rows[index]
    phase, choice = choose_phase_column(table, index, phase)
    annotations = []
    for video, rows in rows_by_video(table, header, table.below(index, len(header)), frame).items():
        frames = [table.frame(line, cells[frame]) for line, cells in rows]
        used = [frame, phase] if table.choices.column else [frame]
        notes = check_extra_columns(table, header, rows, frames, used)
        if phase_column(header) is None:
            refuse_unless_names(table, [(line, cells[phase]) for line, cells in rows])
        annotation = read_frames(table, rows, frame, phase)
        annotation = replace(annotation, timing=timing_of_rows(table, header, rows, frames))
        annotations.append(annotation.of_video(video).noting(*notes, *choice))
    labelled = [annotation for annotation in annotations if annotation.spans]
    return labelled or annotations


def read_frames(table: TextTable, rows: list[TextRow], frame: int, phase: int) -> Annotation:
    listed = sorted((table.frame(line, cells[frame]), line, cells[phase]) for line, cells in rows)
    frames, lines, phases = zip(*listed, strict=True)
    refuse_events(table, phases)
    gaps = [after - before for before, after in pairwise(frames)]
    if 0 in gaps:
        twice = gaps.index(0)
        raise table.error(
            lines[twice + 1],
            f"frame {frames[twice]} is also on line {lines[twice]}; keep one, or add a column "
            "headed 'video' if they are of two videos",
        )

    def reaching(stops: Sequence[float]) -> Annotation:
        spans = merge_runs(zip(frames, stops, phases, lines, strict=True))
        return Annotation(table.path, FORMAT, "frames", spans)

    step = median_low(gaps or [1])
    reaches = [gap if gap < 2 * step else step for gap in [*gaps, step]]
    samples = reaching([start + reach for start, reach in zip(frames, reaches, strict=True)])
    samples = _as_samples(samples, frames, step, ends_named=bool(phases[-1]))
    changes = reaching([*frames[1:], math.inf]).noting(HOLDS)

    # At 29.97 fps, one row a second is now and then a frame early.
    regular = [abs(gap - step) <= (step >= 10) for gap in gaps]
    repeated = [before == after for before, after in pairwise(phases)]
    regular_repeats = sum(map(all, zip(regular, repeated, strict=True)))
    if gaps and step == 1:
        return samples if all(regular) or regular_repeats else changes
    if not all(regular) and come_in_pairs(phases):
        bounds = [stop for last in frames[1::2] for stop in (last, last + 1)]
        return replace(changes, rival=reaching(bounds))
    mostly_regular = 2 * sum(regular) > len(gaps)
    if mostly_regular and regular_repeats >= CONVINCING_REPEATS:
        return samples
    on_a_grid = any(repeated) and sum(regular) >= CONVINCING_STEPS
    if not mostly_regular or (2 * sum(repeated) < len(gaps) and not on_a_grid):
        return changes
    if max(gaps) < 2 * step and 2 * sum(repeated) > len(gaps):
        return samples
    return replace(samples, rival=changes)


def _as_samples(
    annotation: Annotation, frames: Sequence[int], step: int, ends_named: bool
) -> Annotation:
    """Return the reading in which each row labels one step and missing rows are unlabelled."""
    annotation = replace(
        annotation,
        held=step - 1 if ends_named else 0,
        sampled_until=frames[-1] + 1,
        unbroken=frames[0] <= 1 and frames[-1] - frames[0] == len(frames) - 1,
    )
    if step > 1:
        return annotation.noting(f"each row labels {step} frames")
    if frames[0] != 1:
        return annotation
    from_one = annotation.counted_from_one().noting("frames count from 1")
    from_zero = annotation.noting("frames count from 0, and frame 0 has no row")
    return replace(from_zero, other_readings=(from_one,))


def come_in_pairs(phases: Sequence[str]) -> bool:
    """Tell whether the rows come in pairs, like the first and last frames of segments."""
    return all(len(list(run)) in (2, 4) for _, run in groupby(phases))
