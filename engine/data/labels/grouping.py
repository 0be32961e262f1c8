"""Tell the videos, subjects and tiers apart in a table that labels several."""

import re
from collections import defaultdict
from itertools import pairwise

from engine.base.errors import BadInput
from engine.data.labels.choices import Track
from engine.data.labels.columns import RECORDING, track_columns, video_columns
from engine.data.labels.table import TextRow, TextTable

UNNAMED = "(none)"
_IMAGE_FILE = re.compile(r".+\.(jpe?g|png|bmp|tiff?|webp)", re.I)
_VIDEO_FILE = re.compile(r".+\.(mp4|avi|mov|mkv|m4v|webm|mpe?g|wmv|mts)", re.I)


def rows_by_video(
    table: TextTable, header: list[str], rows: list[TextRow], start: int
) -> dict[str, list[TextRow]]:
    """Group the rows by video, or under "" if none is named. Column `start` has their times.

    Only the rows of the chosen subjects and tiers are kept.
    """
    videos = _all_rows_by_video(table, header, rows, start)
    for track in ("subject", "tier"):
        for column in track_columns(header, track)[:1]:
            if not table.choices.among("column", [header[column]]):
                videos = {
                    v: _chosen(table, track, column, v, own) for v, own in videos.items() if own
                }
    return {video: own for video, own in videos.items() if own}


def _chosen(
    table: TextTable, track: Track, column: int, video: str, rows: list[TextRow]
) -> list[TextRow]:
    names = [cells[column] or UNNAMED for _, cells in rows]
    chosen = set(table.choose(track, names, video))
    return [row for row, name in zip(rows, names, strict=True) if name in chosen]


def _all_rows_by_video(
    table: TextTable, header: list[str], rows: list[TextRow], start: int
) -> dict[str, list[TextRow]]:
    if not rows:
        raise BadInput(f"{table.path}: has a header but no phases; add a row for each segment")
    column = _video_column(table, header, rows, start)
    if column is None:
        return {"": rows}
    groups = _grouped(rows, column)
    if "" in groups and len(groups) == 2:  # The only video is named once, not in every row.
        return {max(groups): rows}
    if "" in groups and len(groups) > 2:
        raise table.error(groups[""][0][0], "names no video; fill in that column in every row")
    return groups


def _video_column(
    table: TextTable, header: list[str], rows: list[TextRow], start: int
) -> int | None:
    _, first = rows[0]
    for column in video_columns(header):
        if not _IMAGE_FILE.fullmatch(first[column]):
            return column
    for column in range(len(header)):
        if all(_VIDEO_FILE.fullmatch(cells[column]) for _, cells in rows):
            return column
    for column in video_columns(header, RECORDING):
        if _run_side_by_side(table, _grouped(rows, column), start):
            return column
    return None


def _run_side_by_side(table: TextTable, groups: dict[str, list[TextRow]], start: int) -> bool:
    """Tell whether the groups overlap in time, which the parts of one video would not."""
    times = [[table.number(cells[start]) or 0 for _, cells in rows] for rows in groups.values()]
    extents = sorted((min(group), max(group)) for group in times)
    return "" not in groups and any(end >= after for (_, end), (after, _) in pairwise(extents))


def _grouped(rows: list[TextRow], column: int) -> dict[str, list[TextRow]]:
    groups = defaultdict(list)
    for line, cells in rows:
        groups[cells[column]].append((line, cells))
    return groups
