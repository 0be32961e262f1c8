"""SubRip and WebVTT subtitles, in which each cue's text is a phase."""

import html
import io
import re

from engine.base.errors import BadInput
from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.table import TextTable

_STAMP = r"(\d+:)?\d\d:\d\d[.,]\d{3}"
_CUE_TIMES = re.compile(rf"{_STAMP} *--> *{_STAMP}( +\w+:\S+)*")
_STYLING = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")


def read_subtitles(table: TextTable) -> list[Annotation] | None:
    is_webvtt = table.text.lstrip().startswith("WEBVTT")
    if not is_webvtt and not any(map(_CUE_TIMES.fullmatch, table.opening[:2])):
        return None
    lines = enumerate(map(str.strip, table.text.split("\n")), 1)
    cue_lines = {line: text for line, text in lines if "-->" in text}
    for line, text in cue_lines.items():
        if not _CUE_TIMES.fullmatch(text):
            raise table.error(line, "is no pair of times; write '00:00:01.000 --> 00:00:04.000'")

    cues = _demux(table, "webvtt" if is_webvtt else "srt")
    if len(cues) != len(cue_lines):
        raise BadInput(
            f"{table.path}: only {len(cues)} of its {len(cue_lines)} subtitles can be read; "
            "give each its times, one line of text and then an empty line"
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


def _demux(table: TextTable, format: str) -> list[tuple[float, float, str]]:
    """Return each cue's start, end and text. FFmpeg silently skips a damaged cue."""
    import av

    try:
        with av.open(io.BytesIO(table.text.lstrip().encode()), "r", format=format) as container:
            return [
                (cue.pts / 1000, (cue.pts + (cue.duration or 0)) / 1000, bytes(cue).decode())
                for cue in container.demux()
                if cue.pts is not None
            ]
    except av.FFmpegError:
        return []
