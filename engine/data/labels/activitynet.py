"""ActivityNet's JSON: the ground truth under `database`, and detections under `results`."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from engine.data.labels.annotation import NO_PHASE, Annotation, Span
from engine.data.labels.table import TextTable

FORMAT = "ActivityNet"


class _Segment(BaseModel):
    model_config = ConfigDict(
        coerce_numbers_to_str=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    segment: tuple[float, float]
    label: str = Field(min_length=1)
    score: float = 0


def read_activitynet(table: TextTable) -> list[Annotation] | None:
    match table.json:
        case {"database": dict(videos)} | {"results": dict(videos)}:
            return [_read_video(table, name, entry) for name, entry in videos.items()] or None
    return None


def _read_video(table: TextTable, video: str, entry: object) -> Annotation:
    path = table.path
    annotation = Annotation(path, FORMAT, "seconds", [], video, may_overlap=True)
    listed = entry.get("annotations") if isinstance(entry, dict) else entry
    if listed == [] and table.predicted:  # A detector that finds nothing is wrong on every frame.
        return replace(annotation, spans=[Span(0, 0, NO_PHASE, f"video '{video}'")])
    if not listed or not isinstance(listed, list):
        return replace(annotation, fault=f"{path}: has no segments for '{video}'; leave it out")
    spans = []
    for number, found in enumerate(listed, 1):
        place = f"video '{video}', segment {number}"
        try:
            read = _Segment.model_validate(found)
        except ValidationError:
            problem = "needs a 'label', and a 'segment' of two times in seconds"
            return replace(annotation, fault=f"{path} {place}: {problem}")
        start, stop = read.segment
        if stop < start:
            return replace(annotation, fault=f"{path} {place}: ends before it starts; correct it")
        spans.append(Span(start, stop, read.label, place, read.score))
    return replace(annotation, spans=spans)
