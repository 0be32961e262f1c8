"""The one reader of label files. A new format is one function in `FORMATS`."""

from collections.abc import Callable
from pathlib import Path

from engine.data.labels.annotation import Annotation
from engine.data.labels.frame_tables import read_frame_table, read_one_label_a_line
from engine.data.labels.label_studio import read_label_studio
from engine.data.labels.segment_tables import read_boris, read_jigsaws, read_segment_table
from engine.data.labels.table import Table, read_text
from engine.errors import BadInput

Format = Callable[[Table], list[Annotation] | None]
"""Gives one annotation for each video in the file, or None if the file is of another format."""

# The more particular formats come first.
FORMATS: dict[str, tuple[Format, ...]] = {
    "text": (read_boris, read_jigsaws, read_segment_table, read_frame_table, read_one_label_a_line),
    ".json": (read_label_studio,),
}
SUFFIXES = (".csv", ".tsv", ".txt", ".json", "")


def read_label_file(path: Path) -> list[Annotation]:
    table = Table(path, read_text(path))
    if not table.text.strip():
        raise BadInput(f"{path}: is empty; label the video, or leave it out")
    for read in FORMATS.get(path.suffix.lower(), FORMATS["text"]):
        annotations = read(table)
        if annotations and all(annotation.spans for annotation in annotations):
            return annotations
    raise BadInput(
        f"{path}: found no phases; hsx reads tables headed 'start_frame,end_frame,phase', "
        "'start_s,end_s,phase' or 'frame,phase', one label a line, JIGSAWS transcriptions, "
        "BORIS aggregated exports and Label Studio timeline labels"
    )
