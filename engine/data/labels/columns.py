"""The headings that people give to the columns of a label table."""

from collections.abc import Collection, Sequence

from engine.data.labels.table import TITLE_ROWS, Table, words

START = ("start", "begin", "onset", "from", "first", "starttime", "startframe")
END = ("end", "stop", "offset", "finish", "to", "last", "endtime", "endframe", "stopframe")
FRAME = ("frame", "frames", "frameid", "framenumber")
PHASE = (
    *("phase", "label", "behavior", "behaviour", "action", "gesture", "step", "class"),
    *("activity", "stage", "annotation", "prediction", "category"),
)
VIDEO = ("media", "video", "file", "filename", "observation")

UNITS = {
    "frames": {"frame", "frames", "startframe", "endframe", "stopframe"},
    "milliseconds": {"ms", "msec", "millis", "milliseconds"},
    "seconds": {"s", "sec", "secs", "second", "seconds", "hh", "mm", "ss"},
}
_TIME_WORDS = {"time", "timestamp", "starttime", "endtime"}
_NUMBER_WORDS = {"id", "index", "idx", "number", "no", "nr", "num"}


def time_column(header: list[str], names: Sequence[str]) -> int | None:
    return _find(header, names, {"in", "f"}.union(_TIME_WORDS, _NUMBER_WORDS, *UNITS.values()))


def frame_column(header: list[str]) -> int | None:
    return _find(header, FRAME, _NUMBER_WORDS)


def phase_column(header: list[str]) -> int | None:
    """A column of names is preferred to one of ids."""
    named = _find(header, PHASE, {"name", "predicted", "surgical", *PHASE})
    return named if named is not None else _find(header, PHASE, _NUMBER_WORDS)


def video_column(header: list[str]) -> int | None:
    return _find(header, VIDEO, {"name", "id", "file", "path"})


def unit_of(heading: str) -> str | None:
    said = set(words(heading))
    if "ss" in said:  # as in `hh:mm:ss.ms`
        return "seconds"
    named = next((unit for unit, spellings in UNITS.items() if said & spellings), None)
    return named or ("seconds" if said & _TIME_WORDS else None)


def first_data_row(table: Table, numbers: int) -> int | None:
    """In a table without a header: the row below any title, if it is numbers and then a phase."""
    for index, (_, cells) in enumerate(table.rows[:TITLE_ROWS]):
        if any(cells[numbers:]) and None not in map(table.number, cells[:numbers]):
            return index
        if not _is_title(table, cells):
            return None
    return None


def _is_title(table: Table, cells: list[str]) -> bool:
    """Unlike a header that hsx does not know, or a damaged first row, a title is safe to skip."""
    if table.separator != " ":
        return sum(map(bool, cells)) < 2
    timed = time_column(cells, (*START, *FRAME, "time")) is not None
    return not timed and table.number(cells[0]) is None


def _find(header: list[str], names: Sequence[str], extras: Collection[str]) -> int | None:
    """The column headed by the earliest of `names`, with no other words than `extras`."""
    headings = [set(words(cell)) for cell in header]
    for name in names:
        for column, heading in enumerate(headings):
            if name in heading and heading.issubset({name, *extras}):
                return column
    return None
