"""BORIS's aggregated exports, whose times are an observation's and not a video's."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.clock import ROUNDING_SECONDS
from engine.data.labels.columns import words
from engine.data.labels.grouping import rows_by_video
from engine.data.labels.segment_tables import Layout, find_layouts, read_segments
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable

FORMAT = "BORIS export"
_PLAYER = re.compile(r"player\s*#?\d+\s*:", re.I)
_UNSET = ("", "na", "not found")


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

        kind, source = find("behavior type"), find("source", "media file")
        return cls(
            kind, find("time offset"), source, find("media duration"), find("observation id")
        )


def read_boris(table: TextTable) -> list[Annotation] | None:
    for index, (line, header) in enumerate(table.rows[:TITLE_ROWS]):
        headings = [_words(cell) for cell in header]
        if ("behavior",) not in headings:
            continue
        columns = Columns.of(header)
        if (columns.kind, columns.offset, columns.durations) == (None, None, None):
            continue
        if ("time",) in headings and not any("stop" in heading for heading in headings):
            raise table.error(
                line,
                "is BORIS's tabular export, with a row for each start and stop; "
                "export aggregated events instead",
            )
        if layouts := find_layouts(table, index):
            layout = replace(layouts[0], phase=headings.index(("behavior",)))
            if layout.end == columns.offset:
                return None
            return _read(table, header, layout, columns, table.below(index, len(header)))
    return None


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
                raise table.error(
                    line,
                    "its times run across several media files, but it does not list them; export "
                    "it again with the columns 'Source' and 'Media duration (s)'",
                )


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
