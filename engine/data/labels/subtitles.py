"""SubRip, WebVTT and ASS subtitles, in which each cue's text is a phase."""

import html
import io
import re

from engine.base.errors import BadInput
from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.table import TextTable

Cue = tuple[float, float, str]
"""A cue is a start and an end in seconds, and a text."""

_STAMP = r"(\d+:)?\d\d:\d\d[.,]\d{3}"
_CUE_TIMES = re.compile(rf"{_STAMP} *--> *{_STAMP}( +\w+:\S+)*")
_TWO_STAMPS = re.compile(rf"{_STAMP}\W+{_STAMP}")
_STYLING = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")


def read_subtitles(table: TextTable) -> list[Annotation] | None:
    if table.text.lstrip().startswith("[Script Info]"):
        # FFmpeg puts eight fields before a line's text.
        cues = [
            (start, stop, re.sub(r"\\[Nn]", "\n", text.split(",", 8)[-1]).replace(r"\h", " "))
            for start, stop, text in _demux(table, "ass")
        ]
        return _from_cues(table, cues, len(re.findall(r"^\s*Dialogue:", table.text, re.M | re.I)))
    is_webvtt = table.text.lstrip().startswith("WEBVTT")
    if not is_webvtt and not any(map(_CUE_TIMES.fullmatch, table.opening[:2])):
        return None
    lines = enumerate(map(str.strip, table.text.split("\n")), 1)
    cue_lines = {line: text for line, text in lines if "-->" in text or _TWO_STAMPS.match(text)}
    for line, text in cue_lines.items():
        if not _CUE_TIMES.fullmatch(text):
            raise table.error(line, "is no pair of times; write '00:00:01.000 --> 00:00:04.000'")

    return _from_cues(table, _demux(table, "webvtt" if is_webvtt else "srt"), len(cue_lines))


def _from_cues(table: TextTable, cues: list[Cue], expected: int) -> list[Annotation]:
    if len(cues) != expected:
        raise BadInput(
            f"{table.path}: only {len(cues)} of its {expected} subtitles can be read; "
            "give each its start, a later end and one line of text"
        )
    spans = []
    for start, stop, text in cues:
        place = f"subtitle at {start:g} s"
        phase = html.unescape(_STYLING.sub("", text)).strip()
        if not phase or "\n" in phase:
            raise BadInput(f"{table.path} {place}: needs one line of text, the phase; correct it")
        if stop < start:
            raise BadInput(f"{table.path} {place}: ends before it starts; correct its times")
        spans.append(Span(start, stop, phase, place))
    return [Annotation(table.path, "subtitles", "seconds", spans)]


def _demux(table: TextTable, format: str) -> list[Cue]:
    """Return the cues. FFmpeg silently skips a damaged cue."""
    import av

    try:
        with av.open(io.BytesIO(table.text.lstrip().encode()), "r", format=format) as container:
            return [
                (
                    float(cue.pts * cue.time_base),
                    float((cue.pts + (cue.duration or 0)) * cue.time_base),
                    bytes(cue).decode(),
                )
                for cue in container.demux()
                if cue.pts is not None and cue.time_base
            ]
    except av.FFmpegError:
        return []
