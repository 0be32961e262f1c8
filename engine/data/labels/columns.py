"""The headings that people give to the columns of a label table."""

import re
from collections.abc import Collection, Sequence

START = (
    *("start", "begin", "onset", "from", "first"),
    *("starttime", "startframe", "firstframe", "beginframe", "framestart"),
)
END = (
    *("end", "stop", "offset", "finish", "to", "last", "until", "final"),
    *("endtime", "stoptime", "endframe", "stopframe", "lastframe", "frameend"),
)
DURATION = ("duration", "dur", "length", "len", "nframes", "numframes")
FRAME = ("frame", "frames", "frameid", "framenumber", "frameno", "framenum", "frameidx")
TIME = ("time", "timestamp")
PHASE = (
    *("phase", "label", "behavior", "behaviour", "action", "gesture", "step", "class"),
    *("activity", "stage", "annotation", "prediction", "category"),
)
PREDICTION = ("prediction", "predictions", "predicted", "pred", "preds")
TRUTH = {"gt", "truth", "groundtruth", "true", "target", "actual"}
VIDEO = (
    *("media", "video", "file", "filename", "observation"),
    *("videoid", "videoname", "videofile", "vid"),
)
RECORDING = (
    *("clip", "movie", "recording", "case", "session", "trial", "sequence", "take"),
    *("patient", "procedure", "surgery", "operation"),
)
"""These headings may name a video, or only a part of one."""
TRACK = {
    "subject": ("subject", "animal", "individual", "actor", "person", "participant"),
    "tier": ("tier", "layer"),
}
REMARK = {"note", "notes", "comment", "comments", "remark", "remarks", "description"}

UNITS = {
    "frames": {"frame", *(name for name in (*FRAME, *START, *END) if "frame" in name)},
    "milliseconds": {"ms", "msec", "millis", "milliseconds"},
    "seconds": {"s", "sec", "secs", "second", "seconds", "hh", "mm", "ss"},
}
_TIME_WORDS = {*TIME, "starttime", "endtime", "stoptime"}
_NUMBER_WORDS = {"id", "index", "idx", "number", "no", "nr", "num"}
_AROUND_TIMES = {"in", "f"}.union(_TIME_WORDS, _NUMBER_WORDS, *UNITS.values())
_NO_CLASS = {
    *("frame", "frames", "frameid", "framenumber", "frameno", "framenum", "frameidx"),
    *("index", "idx", "id", "number", "no", "nr", "num"),
    *("time", "timestamp", "s", "sec", "seconds", "ms"),
    *("phase", "label", "prediction", "predicted", "pred", "confidence", "video", "videoid"),
}


def words(heading: str) -> tuple[str, ...]:
    """Split a heading into words: `Start (s)`, `start_s` and `startS` give ("start", "s")."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def time_columns(header: list[str], names: Sequence[str]) -> list[int]:
    return _find(header, names, _AROUND_TIMES)


def time_column(header: list[str], names: Sequence[str]) -> int | None:
    return _first(time_columns(header, names))


def frame_column(header: list[str]) -> int | None:
    return _first(_find(header, FRAME, _NUMBER_WORDS))


def phase_columns(header: list[str]) -> list[int]:
    """Return the columns of phase names, or those of phase ids if there are none."""
    named = _find(header, PHASE, {"name", "predicted", "surgical", *PHASE})
    return named or _find(header, PHASE, _NUMBER_WORDS)


def phase_column(header: list[str]) -> int | None:
    return _first(phase_columns(header))


def prediction_columns(header: list[str]) -> list[int]:
    named = _find(header, PREDICTION, {"y", "name", *PHASE})
    return named or _find(header, PREDICTION, {*PHASE, *_NUMBER_WORDS})


def video_columns(header: list[str], names: Sequence[str] = VIDEO) -> list[int]:
    return _find(header, names, {"name", "file", "filename", "path", *_NUMBER_WORDS})


def track_columns(header: list[str], track: str) -> list[int]:
    """Return the columns that say which subject or tier a row is of."""
    return _find(header, TRACK[track], {"name", *_NUMBER_WORDS})


def class_columns(header: list[str]) -> list[int]:
    """Return the columns whose headings name a class, and not a frame, a time or a row number."""
    return [
        column
        for column, said in enumerate(map(words, header))
        if said in (("no",), ("number",))
        or not (_NO_CLASS.issuperset(said) or said[0] == "unnamed")
    ]


def spare_columns(header: list[str]) -> list[int]:
    """Return the headed columns that could hold phases, as they hold no times or other names."""
    taken = time_columns(header, (*START, *END, *DURATION, *FRAME, *TIME, "fps"))
    taken += video_columns(header) + [c for track in TRACK for c in track_columns(header, track)]
    return [column for column, cell in enumerate(header) if cell and column not in taken]


def is_remark(heading: str) -> bool:
    return not REMARK.isdisjoint(words(heading))


def is_header(cells: list[str]) -> bool:
    """Tell whether the cells head a column of frames or times and one of phases or ends."""
    timed = time_columns(cells, (*START, *FRAME, *TIME))
    others = phase_columns(cells) + time_columns(cells, END)
    return bool(timed and others) and len({*timed, *others}) > 1


def unit_of(heading: str) -> str | None:
    said = set(words(heading))
    if "ss" in said:  # as in `hh:mm:ss.ms`
        return "seconds"
    named = next((unit for unit, spellings in UNITS.items() if said & spellings), None)
    return named or ("seconds" if said & _TIME_WORDS else None)


def _find(header: list[str], names: Sequence[str], extras: Collection[str]) -> list[int]:
    """Return the columns headed by one of `names` and no other words than `extras`."""
    headings = [set(words(cell)) for cell in header]
    columns = (
        column
        for name in names
        for column, heading in enumerate(headings)
        if name in heading and heading.issubset({name, *extras})
    )
    return list(dict.fromkeys(columns))


def _first(columns: list[int]) -> int | None:
    return columns[0] if columns else None
