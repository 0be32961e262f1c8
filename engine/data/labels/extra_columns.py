"""Refuse a frame table whose other columns would change what its rows mean."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from engine.base.errors import BadInput
from engine.data.labels.columns import (
    DURATION,
    END,
    PHASE,
    START,
    phase_column,
    phase_columns,
    prediction_columns,
    time_column,
    words,
)
from engine.data.labels.table import TextRow, TextTable

STEADY_ROWS = 10
_STARTS = {"start", "begin", "onset", "on"}
_STOPS = {"stop", "end", "offset", "off"}
_AS_SEGMENTS = "write a row for each segment under 'start_frame,end_frame,phase'"


def refuse_events(table: TextTable, phases: Sequence[str]) -> None:
    """Refuse rows such as `dig_start` and `dig_end`, which mark the bounds of one phase."""
    marks = (_STARTS | _STOPS) - {"on", "off"}  # `light on` and `light off` may well be phases.
    by_phase: dict[frozenset[str], list[str]] = {}
    for name in set(phases):
        said = frozenset(words(name))
        by_phase.setdefault(said - marks, []).extend(said & marks)
    bounds = sum(len(marked) for marked in by_phase.values() if _are_events(marked))
    repeats = sum(before == after for before, after in pairwise(phases))
    if 2 * bounds > len(set(phases)) and 2 * repeats < len(phases):
        raise BadInput(f"{table.path}: marks starts and stops in rows of their own; {_AS_SEGMENTS}")


def check_extra_columns(
    table: TextTable,
    header: list[str],
    rows: list[TextRow],
    frames: Sequence[float],
    used: Sequence[int],
) -> list[str]:
    """Refuse columns that would change what the rows mean, and return notes on ignored ones.

    `frames` are the rows' frames or times, and `used` the columns that are read.
    """
    steps = Counter(after - before for before, after in pairwise(frames))
    if any(2 * n > len(frames) and (step == 1 or n >= STEADY_ROWS) for step, n in steps.items()):
        return []
    ignored = []
    phase = phase_column(header)
    for column, heading in enumerate(header):
        if column in (*used, *phase_columns(header), *prediction_columns(header)):
            continue
        values = [cells[column] for _, cells in rows]
        numbers = [table.number(value) for value in values]
        if (_names_a_bound(heading) and any(numbers)) or _are_ends(frames, numbers):
            problem = f"seems to say how long each phase lasts; {_AS_SEGMENTS}, or remove it"
        elif _are_events(values):
            problem = f"marks starts and stops in rows of their own; {_AS_SEGMENTS}"
        elif phase is not None and _are_videos(frames, values, [cells[phase] for _, cells in rows]):
            problem = "changes where the frames start again; head it 'video', or sort by frame"
        else:
            if phase is not None and heading and len(set(values)) > 1:
                ignored.append(f"the column '{heading[:40]}' is ignored")
            continue
        raise BadInput(f"{table.path}: the column '{heading[:40]}' {problem}")
    return ignored


def _names_a_bound(heading: str) -> bool:
    said = set(words(heading)) - {"segment", "bout", "event", "of", *PHASE}
    counts_frames = "frames" in said or {"frame", "count"} <= said
    return counts_frames or time_column([" ".join(said)], (*START, *END, *DURATION)) is not None


def _are_ends(frames: Sequence[float], numbers: list[float | None]) -> bool:
    """Tell whether the numbers look like ends, each between its row's frame and the next."""
    rows = sorted(zip(frames, (-1 if end is None else end for end in numbers), strict=True))
    limits = [*(start for start, _ in rows[1:]), math.inf]
    between = all(start <= end <= limit for (start, end), limit in zip(rows, limits, strict=True))
    return len(rows) > 1 and between and 2 * sum(end > start + 1 for start, end in rows) > len(rows)


def _are_events(values: list[str]) -> bool:
    said = {value.lower() for value in values} - {"", "point"}
    return bool(said & _STARTS and said & _STOPS) and said <= _STARTS | _STOPS


def _are_videos(frames: Sequence[float], values: list[str], phases: list[str]) -> bool:
    """Tell whether a column seems to name videos, as the frames restart where it changes."""
    falls = [index for index in range(1, len(frames)) if frames[index] < frames[index - 1]]
    runs = 1 + sum(before != after for before, after in pairwise(values))
    in_blocks = runs == len(set(values)) < len(values)
    follows_phase = len(set(zip(phases, values, strict=True))) == len(set(phases))
    at_changes = all(values[index] != values[index - 1] for index in falls)
    return bool(falls) and at_changes and in_blocks and not follows_phase
