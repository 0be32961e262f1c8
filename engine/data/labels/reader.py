"""The one reader of label files. A new format is one function in `FORMATS`."""

from collections.abc import Callable
from pathlib import Path

from engine.base.errors import BadInput
from engine.data.labels.annotation import Annotation
from engine.data.labels.boris import read_boris
from engine.data.labels.columns import END, FRAME, START, TIME, phase_column, time_column
from engine.data.labels.frame_tables import read_frame_table
from engine.data.labels.label_lines import read_one_label_a_line
from engine.data.labels.label_studio import read_label_studio
from engine.data.labels.other_text import WAY_OUT, refuse_documents
from engine.data.labels.segment_tables import read_jigsaws, read_ranges, read_segment_table
from engine.data.labels.subtitles import read_subtitles
from engine.data.labels.table import TITLE_ROWS, TextTable, read_text

Format = Callable[[TextTable], list[Annotation] | None]
"""A format returns one annotation for each video, or None if the file is of another format."""

# The more particular formats come first.
FORMATS: dict[str, tuple[Format, ...]] = {
    "text": (
        read_subtitles,
        read_boris,
        read_ranges,
        read_jigsaws,
        read_segment_table,
        read_frame_table,
        read_one_label_a_line,
    ),
    ".json": (read_label_studio,),
}
SUBTITLE_SUFFIXES = (".srt", ".vtt")
SUFFIXES = (".csv", ".tsv", ".txt", ".json", *SUBTITLE_SUFFIXES, "")
_MISSING = "NaN and NA are read as no phase"


def read_label_file(path: Path, predicted: bool = False) -> list[Annotation]:
    table = TextTable(path, read_text(path), predicted)
    if not table.text.strip():
        raise BadInput(f"{path}: is empty; label the video, or leave it out")
    kind = path.suffix.lower() if path.suffix.lower() in FORMATS else "text"
    if kind == "text":
        refuse_documents(table)
    for read in FORMATS[kind]:
        annotations = read(table)
        if annotations is None:
            continue
        if all(annotation.named for annotation in annotations):
            return [one if one.named == one.spans else one.noting(_MISSING) for one in annotations]
        break
    cause = _missing_column(table) if kind == "text" else ""
    raise BadInput(f"{path}: found no phases{cause}; {WAY_OUT}")


def _missing_column(table: TextTable) -> str:
    """Return the end of a sentence that says why a table cannot be read."""
    for _, header in table.rows[:TITLE_ROWS]:
        ended = time_column(header, END) is not None
        if ended and time_column(header, START) is None:
            return ", as it has a column of ends but none of starts"
        if not ended and time_column(header, (*START, *TIME)) is not None:
            return ", as it has a column of starts but none of ends"
        if ended or time_column(header, FRAME) is not None:
            return ", as no column is headed 'phase'" if phase_column(header) is None else ""
    last = table.rows[-1][1] if table.rows else []
    if len(last) > 2 and None not in map(table.number, last):
        return ", as it has a column of numbers for each class and not one column of phases"
    return ", as it is in no known format"
