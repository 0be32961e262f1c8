"""Recognise text that holds no labels, however well its lines would pass for phases."""

import re
from collections.abc import Sequence

from engine.base.errors import BadInput
from engine.data.labels.names import plain
from engine.data.labels.table import TextTable

Named = Sequence[tuple[int, str]]
"""Each item is a line's number and the text that would be its phase."""

WAY_OUT = (
    "write a table headed 'start_frame,end_frame,phase', 'start_s,end_s,phase' or 'frame,phase', "
    "or another format of docs/video-labels.md"
)

_DOCUMENTS = {
    "XML or HTML": re.compile(r"<[?!]|<[\w:]+\s+[\w:-]+=|<([\w:]+)>.*</\1>\s*$", re.S),
    "JSON": re.compile(r'\{\s*"|\[\s*[\[{"]'),
}
_NEVER_IN_A_NAME = {
    "markup": re.compile(r"</\w|/>|<[?!]|<\w+\s+[\w:-]+=|^```|^\\\w"),
    "JSON or YAML": re.compile(r'^[{}]|^[\[\]]+$|^\[[\["{]|":|^[-*] |^---$|\w:$'),
    "a time or a date": re.compile(r"-->|\d:\d\d:\d\d|\d:\d\d[.,]\d|\d{4}-\d\d-\d\d"),
    "a log": re.compile(r"^\[?((INFO|DEBUG|WARN|WARNING|TRACE)\b.+\w|ERROR[:\]].)"),
    "several columns": re.compile(r"\t|^\||^[-\d.]+( [-\d.]+)+$"),
    "a score": re.compile(r"^0[.,]\d+($|\s)|\s0[.,]\d+$"),
}
_PROSE = {
    "a setting": re.compile(r"\w\s*=\s*\S"),
    "a sentence": re.compile(r"\s\S+\s\S+[.!?;]$"),
}
_SELDOM_IN_A_NAME = {
    **_PROSE,
    "a key and its value": re.compile(r"\S:\s"),
    "a time or a range": re.compile(r"\d:\d\d|\d\s*[-–—]\s*\d|\s\d+\s+\d+$"),
    "running text": re.compile(r"(\S+\s+){6}"),
}
# Up to so many lines may all differ, or nearly all, and yet label a very short video.
FEWEST_LINES = 6
FEW_LINES = 15


def refuse_documents(table: TextTable) -> None:
    text = table.text.lstrip()
    for kind, opening in _DOCUMENTS.items():
        if opening.match(text):
            raise BadInput(f"{table.path}: is {kind} of no known format; {WAY_OUT}")


def is_name(text: str) -> bool:
    return not any(pattern.search(text) for pattern in _NEVER_IN_A_NAME.values())


def refuse_unless_names(table: TextTable, names: Named) -> None:
    """Refuse text that looks like markup, times or a log, and not like names of phases."""
    _refuse_matches(table, names, _NEVER_IN_A_NAME)


def refuse_prose(table: TextTable, names: Named) -> None:
    """Refuse sentences and settings too, since any numbered list looks like a frame table."""
    _refuse_matches(table, names, _NEVER_IN_A_NAME | _PROSE)


def refuse_unless_frames(table: TextTable, names: Named) -> None:
    """Refuse lines that neither repeat as frame labels do nor are a few plain names."""
    refuse_unless_names(table, names)
    repeats = sum(names[index][1] == names[index - 1][1] for index in range(1, len(names)))
    if 2 * repeats >= len(names):
        return
    _refuse_matches(table, names, _SELDOM_IN_A_NAME)
    distinct = set(map(plain, {name for _, name in names}))
    wordy = any(" " in name for name in distinct) or len(names) > FEWEST_LINES
    none_repeats = len(distinct) == len(names)
    if (none_repeats and wordy) or (len(distinct) > 0.75 * len(names) and len(names) > FEW_LINES):
        raise BadInput(
            f"{table.path}: is in no known format, as {len(distinct):,} of its {len(names):,} "
            f"lines differ and the labels of frames would repeat; {WAY_OUT}"
        )


def _refuse_matches(table: TextTable, names: Named, patterns: dict[str, re.Pattern[str]]) -> None:
    first_lines = {name: line for line, name in reversed(names)}
    for name, line in sorted(first_lines.items(), key=lambda item: item[1]):
        for kind, pattern in patterns.items():
            if pattern.search(name[:200]):
                raise table.error(
                    line,
                    f"'{name[:40]}' looks like {kind} and not like a phase, so the file is in no "
                    f"known format; {WAY_OUT}",
                )
