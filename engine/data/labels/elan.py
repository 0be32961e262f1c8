"""ELAN's own `.eaf` files, and its two exports as tab-delimited text."""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from engine.base.errors import BadInput
from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.choices import Track
from engine.data.labels.grouping import rows_by_video
from engine.data.labels.names import plain
from engine.data.labels.segment_tables import Layout, find_bounds, read_segments
from engine.data.labels.table import TITLE_ROWS, TextRow, TextTable

EXPORT = "ELAN export"
_TIME_HEADING = re.compile(r"(begin.?time|end.?time|duration)[ _]+-[ _]+\S.*", re.I)
_FILE_HEADINGS = ("file", "file path")
_TIMES = (re.compile(r"\d\d?:\d\d:\d\d[.,]\d{1,3}"), re.compile(r"\d+[.,]\d{3}"))


def read_eaf(table: TextTable) -> list[Annotation]:
    eaf = _parse(table)
    values = {tier: _values(eaf, tier) for tier in eaf.tiers}
    filled = [tier for tier in values if any(values[tier].values())]
    if not filled:
        raise BadInput(f"{table.path}: no tier has an annotation; label the video, or leave it out")
    video, origin = _medium(table, eaf)
    spans = []
    notes: dict[str, None] = {}
    for tier in table.choose("tier", filled):
        slots = {name: _time_slots(eaf, name) for name in values[tier]}
        shares_times = len(set(slots.values())) < len(slots) and eaf.tiers[tier][1]
        for name, phase in values[tier].items():
            start, stop = (eaf.timeslots.get(slot) for slot in slots[name])
            place = f"tier '{tier}', annotation {name}"
            if not phase:
                notes["annotations without text are left out"] = None
            elif start is None or stop is None or stop < start or shares_times:
                raise BadInput(
                    f"{table.path} {place}: has no start and end of its own; align it in ELAN, "
                    f"or choose another tier with {table.choices.prefix}tier"
                )
            else:
                place = f"tier '{tier}' at {start / 1000:g} s"
                spans.append(Span((start + origin) / 1000, (stop + origin) / 1000, phase, place))
    if origin:
        notes[f"the video's offset of {origin / 1000:g} s in ELAN is added"] = None
    return [Annotation(table.path, "ELAN", "seconds", spans, video, notes=tuple(notes))]


def _parse(table: TextTable) -> Any:
    from pympi import Eaf

    # Entities can be declared only in a DOCTYPE, which ELAN never writes. UTF-16 would hide one.
    if "<!DOCTYPE" in table.text or "\0" in table.text or "<ANNOTATION_DOC" not in table.text:
        raise BadInput(f"{table.path}: is not a file as ELAN writes it; save it again in ELAN")
    try:
        return Eaf(str(table.path), suppress_version_warning=True)
    except Exception as error:  # pympi raises a bare Exception for broken XML.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error.__context__ or error
        raise BadInput(f"{table.path}: is damaged ({cause}); save it again in ELAN") from None


def _values(eaf: Any, tier: str) -> dict[str, str]:
    """Return the text of each of a tier's annotations, by its id."""
    aligned, referring, *_ = eaf.tiers[tier]
    values = {name: value for name, (_, _, value, _) in aligned.items()}
    values |= {name: value for name, (_, value, _, _) in referring.items()}
    return {name: value.strip() for name, value in values.items()}


def _time_slots(eaf: Any, name: str) -> tuple[str, str]:
    """Follow references to an annotation with times, which pympi does only up to a top tier."""
    for _ in eaf.tiers:
        if name not in eaf.annotations:
            break
        aligned, referring, *_ = eaf.tiers[eaf.annotations[name]]
        if name not in referring:
            return aligned.get(name, ("", ""))[:2]
        name = referring[name][0]
    return "", ""


def _medium(table: TextTable, eaf: Any) -> tuple[str, int]:
    """Return the name of the linked video, and the millisecond of it at which ELAN's time is 0."""

    def path(medium: dict[str, str]) -> PurePosixPath:
        return PurePosixPath(unquote(medium.get("MEDIA_URL", "")))

    videos = [one for one in eaf.media_descriptors if "audio" not in one.get("MIME_TYPE", "")]
    namesakes = [one for one in videos if plain(path(one).stem) == plain(table.path.stem)]
    medium: dict[str, str] = next(iter(namesakes + videos), {})
    origin = medium.get("TIME_ORIGIN", "0")
    if not re.fullmatch(r"-?\d{1,12}", origin):
        raise BadInput(f"{table.path}: its TIME_ORIGIN is no number; save it again in ELAN")
    return path(medium).name, int(origin)


def read_tier_columns(table: TextTable) -> list[Annotation] | None:
    """Read the export with a header, which has a column for each tier."""
    for index, (_, header) in enumerate(table.rows[:TITLE_ROWS]):
        if not any(map(_TIME_HEADING.fullmatch, header)):
            continue
        bounds = find_bounds(table, index)
        if not bounds or "tier" in map(plain, header):
            return None
        rows = table.below(index, len(header))
        tiers = {
            heading: column
            for column, heading in enumerate(header)
            if heading and not _TIME_HEADING.fullmatch(heading)
            if plain(heading) not in _FILE_HEADINGS and any(cells[column] for _, cells in rows)
        }
        if not tiers:
            return None
        track: Track = "column" if table.choices.among("column", tiers) else "tier"
        chosen = [tiers[name] for name in table.choose(track, tiers)]
        layout = replace(bounds[0], phase=len(header))
        # A tier may be called `Actor` or `Trial`, and yet names no subjects or videos.
        untiered = ["" if heading in tiers else heading for heading in header]
        annotations = []
        for video, own in rows_by_video(table, untiered, rows, layout.start).items():
            named = [
                (line, [*cells[: len(header)], cells[column]])
                for line, cells in own
                for column in chosen
                if cells[column]
            ]
            if named:
                annotations.append(read_segments(table, EXPORT, layout, named).of_video(video))
            else:
                table.left_out[video] = f"{table.path}: has no labels for '{video}' in that {track}"
        return annotations
    return None


def read_tier_rows(table: TextTable) -> list[Annotation] | None:
    """Read the export without a header, whose rows run from a tier over times to a phase."""
    if table.separator == " ":
        return None
    for index, (_, cells) in enumerate(table.rows[:TITLE_ROWS]):
        if layout := _layout_of_row(table, cells):
            last = max(c for _, row in table.rows[index:] for c, cell in enumerate(row) if cell)
            if last <= layout.end or all(_is_time(row[last:][:1]) for _, row in table.rows[index:]):
                return None
            layout = replace(layout, phase=last)
            rows: list[TextRow] = table.below(index - 1, layout.phase + 1)
            rows = [(line, cells) for line, cells in rows if cells[layout.phase]]
            tiers = table.choose("tier", [cells[0] for _, cells in rows])
            rows = [(line, cells) for line, cells in rows if cells[0] in tiers]
            return [read_segments(table, EXPORT, layout, rows)]
        if sum(map(bool, cells)) > 1:
            break
    return None


def _is_time(cells: list[str]) -> bool:
    return any(notation.fullmatch(cell) for cell in cells for notation in _TIMES)


def _layout_of_row(table: TextTable, cells: list[str]) -> Layout | None:
    """ELAN gives the start in each chosen notation, then the end, and perhaps the duration."""
    if table.number(cells[0]) is not None:
        return None
    for notation in _TIMES:
        timed = [column for column, cell in enumerate(cells[:-1]) if notation.fullmatch(cell)]
        if len(timed) in (2, 3) and timed[0] <= 2:
            return Layout(timed[0], timed[1], unit="seconds")
    return None
