"""BORIS's aggregated and tabular exports, whose times are an observation's and not a video's."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.clock import ROUNDING_SECONDS
from engine.data.labels.columns import video_columns, words
from engine.data.labels.grouping import rows_by_video
from engine.data.labels.names import plain
from engine.data.labels.phase_column import chosen_column
from engine.data.labels.segment_tables import Layout, find_bounds, read_segments, with_phases
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable

FORMAT = "BORIS export"
_PLAYER = re.compile(r"player\s*#?\d+\s*:", re.I)
_UNSET = ("", "na", "not found")
_PREAMBLE = (("time", "offset", "s"), ("time", "offset"), ("observation", "id"))
# A START and a STOP are of one state if they agree under the headings that begin with these.
_STATE = (("subject",), ("modifier",), ("modifiers",))
_NO_STOP = "is a START without a STOP; fix the unpaired event in BORIS"
_UNLISTED_MEDIA = (
    "its times run across several media files, but it does not list them; export it again with "
    "the columns 'Source' and 'Media duration (s)'"
)


@dataclass(frozen=True)
class Columns:
    """These columns place an event in its video. Older and trimmed exports lack some."""

    kind: int | None
    offset: int | None
    source: int | None
    durations: int | None
    observation: int | None

    @classmethod
    def of(cls, header: list[str]) -> "Columns":
        names = [" ".join(_words(cell)).removesuffix(" s") for cell in header]

        def find(*wanted: str) -> int | None:
            return next((names.index(name) for name in wanted if name in names), None)

        kind = find("behavior type", *["status"] * ("time" in names))
        source = find("source", "media file")
        return cls(
            kind, find("time offset"), source, find("media duration"), find("observation id")
        )


def read_boris(table: TextTable) -> list[Annotation] | None:
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        headings = [_words(cell) for cell in header]
        if ("behavior",) not in headings:
            continue
        columns = Columns.of(header)
        if (columns.kind, columns.offset, columns.durations) == (None, None, None):
            continue
        if ("time",) in headings and not any("stop" in heading for heading in headings):
            if columns.kind is None:
                return None
            header, rows = _with_preamble(table, index)
            columns = Columns.of(header)
            layout = Layout(headings.index(("time",)), len(header), unit="seconds")
            rows = _paired(table, header, columns, layout.start, rows)
        elif bounds := find_bounds(table, index):
            layout, rows = bounds[0], table.below(index, len(header))
            if layout.end == columns.offset:
                return None
        else:
            continue
        phase = chosen_column(table, header)
        layout = replace(layout, phase=headings.index(("behavior",)) if phase is None else phase)
        return _read(table, header, layout, columns, with_phases(table, rows, layout.phase))
    return None


def _with_preamble(table: TextTable, index: int) -> tuple[list[str], list[TextRow]]:
    """Return the header and the rows, with columns for what BORIS 7 writes above them."""
    _, header = table.rows[index]
    above = [(line, _words(cells[0]), cells[1]) for line, cells in table.rows[:index] if cells[1:]]
    media = [line for line, said, _ in above if said == ("player", "1")]
    if media[1:]:
        raise table.error(media[1], _UNLISTED_MEDIA)
    added = {" ".join(said): value for _, said, value in above if said in _PREAMBLE}
    rows = table.below(index, len(header))
    return [*header, *added], [(n, [*row[: len(header)], *added.values()]) for n, row in rows]


def _paired(
    table: TextTable, header: list[str], columns: Columns, time: int, rows: list[TextRow]
) -> list[TextRow]:
    """Return the point events, and each START row with the time of its STOP in a further cell."""
    told_by = [column for column, cell in enumerate(header) if _words(cell)[:1] in _STATE]
    told_by.append([_words(cell) for cell in header].index(("behavior",)))
    told_by += video_columns(header)[:1] if columns.observation is None else [columns.observation]
    for line, cells in rows:
        if table.number(cells[time]) is None:
            table.time(line, cells[time])

    events: list[TextRow] = []
    running: dict[tuple[str, ...], TextRow] = {}
    for line, cells in sorted(rows, key=lambda row: table.number(row[1][time]) or 0):
        state = tuple(plain(cells[column]) for column in told_by)
        kind = _cell(cells, columns.kind)
        if kind == "point":
            events.append((line, [*cells, cells[time]]))
        elif kind == "start" and state not in running:
            running[state] = (line, cells)
        elif kind == "stop" and state in running:
            first, started = running.pop(state)
            events.append((first, [*started, cells[time]]))
        elif kind == "start":
            raise table.error(running[state][0], _NO_STOP)
        elif kind == "stop":
            raise table.error(line, "is a STOP without a START; fix the unpaired event in BORIS")
        else:
            raise table.error(line, f"'{kind[:40]}' is not START, STOP or POINT; correct it")
    for line, _ in running.values():
        raise table.error(line, _NO_STOP)
    return sorted(events)


def _read(
    table: TextTable, header: list[str], layout: Layout, columns: Columns, rows: list[TextRow]
) -> list[Annotation]:
    states = [(line, cells) for line, cells in rows if _cell(cells, columns.kind) != "point"]
    skipped = ("point events are left out",) if len(states) < len(rows) else ()
    if all(_cell(cells, columns.offset) in _UNSET for _, cells in states):
        columns = replace(columns, offset=None)
    videos = rows_by_video(table, header, states, layout.start)
    if layout.unit != "frames":
        _refuse_unlisted_media(table, columns, videos)
    as_written = not any(_offset(table, columns, row) or _media(columns, row)[1:] for row in states)
    if layout.unit == "frames" or as_written:
        return [
            read_segments(table, FORMAT, layout, rows).of_video(video).noting(*skipped)
            for video, rows in videos.items()
        ]

    spans: dict[str, list[Span]] = defaultdict(list)
    notes: dict[str, dict[str, None]] = defaultdict(lambda: dict.fromkeys(skipped))
    for named, rows in videos.items():
        for row in rows:
            offset, media = _offset(table, columns, row), _media(columns, row)
            span = _without_offset(table, layout, row, offset)
            for video, part in _by_medium(table, columns, row, span, media or [named]):
                spans[video].append(part)
                if offset:
                    notes[video][f"BORIS's time offset of {offset:g} s is subtracted"] = None
                if media[1:]:
                    notes[video]["times run on from one media file to the next"] = None
    return [
        Annotation(table.path, FORMAT, "seconds", spans[video], video, notes=tuple(notes[video]))
        for video in spans
    ]


def _refuse_unlisted_media(
    table: TextTable, columns: Columns, videos: dict[str, list[TextRow]]
) -> None:
    """Refuse an observation of several media files that lacks their order or durations."""
    first_videos: dict[str, str] = {}
    for video, rows in videos.items():
        for line, cells in rows:
            observation = _cell(cells, columns.observation)
            shared = observation and first_videos.setdefault(observation, video) != video
            several = shared or ";" in _cell(cells, columns.durations).split("|")[0]
            listed = _media(columns, (line, cells))
            if several and (not listed or (columns.durations is None and not listed[1:])):
                raise table.error(line, _UNLISTED_MEDIA)


def _without_offset(table: TextTable, layout: Layout, row: TextRow, offset: float) -> Span:
    """Return an event's span without the offset that BORIS adds to every time."""
    line, cells = row
    moved = list(cells)
    for column in (layout.start, layout.end):
        if (time := table.number(cells[column])) is None:
            continue
        if time - offset < -ROUNDING_SECONDS:
            raise table.error(
                line,
                f"{time:g} s lies before the video, which starts at the time offset of "
                f"{offset:g} s; correct one of them",
            )
        moved[column] = f"{max(time - offset, 0):.6f}"
    return read_segments(table, FORMAT, replace(layout, unit="seconds"), [(line, moved)]).last


def _by_medium(
    table: TextTable, columns: Columns, row: TextRow, span: Span, media: list[str]
) -> list[tuple[str, Span]]:
    """Divide an event among the media files that play one after the other."""
    line, cells = row
    listed = _cell(cells, columns.durations).split("|")[0].split(";")
    durations = [seconds for cell in listed if (seconds := table.number(cell.strip()))]
    if media[1:] and len(durations) != len(media):
        raise table.error(
            line,
            f"its times run across {len(media)} media files, but it lacks their durations; "
            "export it again with the column 'Media duration (s)'",
        )
    parts = []
    begins = 0.0
    for medium, lasts in zip(media, [*durations[: len(media) - 1], math.inf], strict=True):
        start, stop = max(span.start - begins, 0), min(span.stop - begins, lasts)
        if stop - start > ROUNDING_SECONDS:
            parts.append((medium, span._replace(start=round(start, 6), stop=round(stop, 6))))
        begins += lasts
    return parts


def _offset(table: TextTable, columns: Columns, row: TextRow) -> float:
    line, cells = row
    cell = _cell(cells, columns.offset)
    offset = 0 if columns.offset is None else table.number(cell)
    if offset is None:
        raise table.error(line, f"the time offset '{cell[:40]}' is no number; write it in seconds")
    return offset


def _media(columns: Columns, row: TextRow) -> list[str]:
    """Return the files of the first player, whose clock the times follow."""
    _, cells = row
    if columns.source is None or _cell(cells, columns.source) in _UNSET:
        return []
    players = filter(str.strip, _PLAYER.split(cells[columns.source]))
    names = next(players, "").strip("| ").split(";")
    return [name.strip() for name in names if name.strip()]


def _words(heading: str) -> tuple[str, ...]:
    return words(heading.replace("iour", "ior"))


def _cell(cells: list[str], column: int | None) -> str:
    return "" if column is None else cells[column].lower()
