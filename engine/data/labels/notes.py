"""Say what hsx chose in reading a set of label files, once for all the files that share it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from engine.data.labels.annotation import Annotation

MOST_NOTES = 12


def reading_notes(annotations: Iterable[Annotation], of: str = "") -> list[str]:
    """Return a sentence for each note that names its files. `of` is put before their names."""
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for annotation in annotations:
        for note in annotation.notes:
            files[note][annotation.path.name] = None
    notes = [f"In {of}{some(list(names))}, {note}." for note, names in files.items()]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"There are {len(notes) - MOST_NOTES} more such notes."]
    return notes


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
