"""The one reader of label files. A new format is one function in `FORMATS`."""

from collections.abc import Callable
from pathlib import Path

from engine.base.errors import BadInput
from engine.data.labels.activitynet import read_activitynet
from engine.data.labels.annotation import MISSING, Annotation
from engine.data.labels.arrays import read_label_array
from engine.data.labels.boris import read_boris
from engine.data.labels.choices import NO_CHOICES, TRACKS, LabelChoices, Offers, quoted
from engine.data.labels.columns import (
    DURATION,
    END,
    FRAME,
    START,
    TIME,
    phase_column,
    spare_columns,
    time_column,
)
from engine.data.labels.elan import read_eaf, read_tier_columns, read_tier_rows
from engine.data.labels.frame_tables import read_frame_table
from engine.data.labels.label_lines import read_one_label_a_line
from engine.data.labels.label_studio import read_label_studio
from engine.data.labels.one_hot import read_one_hot
from engine.data.labels.other_text import WAY_OUT, refuse_documents
from engine.data.labels.overlaps import without_ignored
from engine.data.labels.segment_tables import read_jigsaws, read_ranges, read_segment_table
from engine.data.labels.start_tables import read_start_table
from engine.data.labels.stated_rate import with_stated_rate
from engine.data.labels.subtitles import read_subtitles
from engine.data.labels.table import TITLE_ROWS, TextTable, read_text

Format = Callable[[TextTable], list[Annotation] | None]
"""A format returns one annotation for each video, or None if the file is of another format."""

# The more particular formats come first.
FORMATS: dict[str, tuple[Format, ...]] = {
    "text": (
        read_subtitles,
        read_boris,
        read_tier_columns,
        read_tier_rows,
        read_one_hot,
        read_ranges,
        read_jigsaws,
        read_segment_table,
        read_start_table,
        read_frame_table,
        read_one_label_a_line,
    ),
    ".json": (read_activitynet, read_label_studio),
    ".eaf": (read_eaf,),
}
SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".eaf", ".npy", *SUBTITLE_SUFFIXES, "")
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".mat", ".npz", ".pkl", ".pt", ".h5", ".parquet")
_MISSING = "NaN and NA are read as no phase"


def read_label_file(
    path: Path, predicted: bool = False, choices: LabelChoices = NO_CHOICES
) -> list[Annotation]:
    """Return an annotation for each video of the file. Of several, some may have a `fault`."""
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise BadInput(unknown_kind(path))
    if path.suffix.lower() == ".npy":
        annotation = read_label_array(path)
        if not annotation.named:
            raise BadInput(f"{path}: labels no frame; label the video, or leave it out")
        return [_with_choices(annotation, choices, {})]

    table = TextTable(path, read_text(path), predicted, choices=choices)
    annotations = with_stated_rate(table, _read_text_file(table))
    annotations = [_with_choices(one, choices, table.offers) for one in annotations]
    labelled = {annotation.video for annotation in annotations}
    annotations += [
        Annotation(path, "", "frames", [], video, fault=fault)
        for video, fault in table.left_out.items()
        if video not in labelled
    ]
    if all(annotation.fault for annotation in annotations):
        raise BadInput(annotations[0].fault)
    return annotations


def unknown_kind(path: Path) -> str:
    return f"{path}: hsx reads no labels from {path.suffix} files; save it as CSV, or {WAY_OUT}"


def _read_text_file(table: TextTable) -> list[Annotation]:
    path = table.path
    if not table.text.strip():
        raise BadInput(f"{path}: is empty; label the video, or leave it out")
    kind = path.suffix.lower() if path.suffix.lower() in FORMATS else "text"
    if kind == "text":
        refuse_documents(table)
    for read in FORMATS[kind]:
        annotations = read(table)
        if table.left_out and not annotations:
            return []
        if annotations is None:
            continue
        if annotations and all(one.named or one.fault or one.may_overlap for one in annotations):
            return annotations
        break
    cause = _missing_column(table) if kind == "text" else ""
    raise BadInput(f"{path}: found no phases{cause}; {WAY_OUT}")


def _with_choices(annotation: Annotation, choices: LabelChoices, offers: Offers) -> Annotation:
    """Apply the choices that hold for every format, and note all that bore on the file."""
    phases = dict.fromkeys(span.phase for span in annotation.spans if span.phase)
    if any(phase.lower() in MISSING for phase in phases):
        annotation = annotation.noting(_MISSING)
    for track in TRACKS:
        if chosen := choices.among(track, dict.fromkeys(offers.get(track, ()))):
            kind = track + "s" * (len(chosen) > 1)
            annotation = annotation.noting(f"the labels are those of the {kind} {quoted(chosen)}")
    return without_ignored(annotation.changed(choices=choices, offers={**offers, "phase": phases}))


def _missing_column(table: TextTable) -> str:
    """Return the end of a sentence that says why a table cannot be read."""
    last = table.rows[-1][1] if table.rows else []
    numbers = [table.number(cell) for cell in last]
    for _, header in table.rows[:TITLE_ROWS]:
        ended = time_column(header, END) is not None
        if ended and time_column(header, START) is None:
            return ", as it has a column of ends but none of starts"
        if not ended and time_column(header, DURATION) is not None:
            return ", as it has a column of durations but none of ends"
        if ended or time_column(header, (*FRAME, *START, *TIME)) is not None:
            if phase_column(header) is not None:
                return ""
            names = quoted(header[column] for column in spare_columns(header))
            advice = f"; choose one of {names} with {table.choices.prefix}column" if names else ""
            return f", as no column is headed 'phase'{advice}"
    if len(last) > 2 and None not in numbers:
        return ", as it has a column of numbers for each class, and they are not all 0 or 1"
    return ", as it is in no known format"
