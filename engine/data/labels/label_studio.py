"""Label Studio's JSON and JSON-MIN exports of timeline labels."""

import re
from pathlib import Path
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from engine.base.errors import BadInput
from engine.data.labels.annotation import Annotation, Span
from engine.data.labels.table import TextTable

_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)")


class _Range(BaseModel):
    start: int = Field(ge=1, lt=2**53)
    end: int = Field(ge=1, lt=2**53)


class _Region(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    ranges: list[_Range]
    timelinelabels: list[str] = Field(min_length=1, max_length=1)


def read_label_studio(table: TextTable) -> list[Annotation] | None:
    entries = table.json if isinstance(table.json, list) else [table.json]
    are_tasks = all(isinstance(e, dict) and not e.keys() & {"value", "ranges"} for e in entries)
    tasks: list = entries if are_tasks else [{"result": entries}]
    try:
        annotations = [_read_task(table, task) for task in tasks]
    except RecursionError:
        return None
    return [annotation for annotation in annotations if annotation.spans] or None


def _read_task(table: TextTable, task: dict) -> Annotation:
    path = table.path
    data = task["data"] if isinstance(task.get("data"), dict) else task
    address = next((data[key] for key in data if "video" in key and isinstance(data[key], str)), "")
    video = _UPLOAD_PREFIX.sub("", unquote(address))
    within = f"task {task['id']}, " if "id" in task else ""

    regions = _regions(_finished_work(path, task, within))
    tiers = table.choose("tier", [tier for tier, _ in regions], video) if regions else []
    spans = []
    for number, (tier, found) in enumerate(regions, 1):
        if tier not in tiers:
            continue
        place = f"{within}region {number}"
        try:
            region = _Region.model_validate(found)
        except ValidationError:
            raise BadInput(
                f"{path} {place}: needs one timeline label, and ranges of whole frames from 1"
            ) from None
        for frames in region.ranges:
            if frames.end < frames.start:
                raise BadInput(f"{path} {place}: ends before it starts; correct its range")
            spans.append(Span(frames.start - 1, frames.end, region.timelinelabels[0], place))
    return Annotation(path, "Label Studio", "frames", spans, video, first_frame=1)


def _finished_work(path: Path, task: dict, within: str) -> object:
    """Return a task's finished annotation, ignoring drafts, skipped ones and predictions."""
    if not isinstance(task.get("annotations"), list):
        return {key: value for key, value in task.items() if key not in ("predictions", "drafts")}
    done = [a for a in task["annotations"] if isinstance(a, dict) and not a.get("was_cancelled")]
    done = [a for a in done if a.get("ground_truth")] or [a for a in done if a.get("result")]
    if len(done) > 1:
        raise BadInput(
            f"{path} {within}annotations: there are {len(done)}; keep one, "
            "or mark one as the ground truth"
        )
    return [annotation.get("result") for annotation in done]


def _regions(node: object, tier: str = "") -> list[tuple[str, dict]]:
    """Return each region with the name of its timeline, which JSON-MIN gives as its key."""
    if isinstance(node, list):
        return [region for child in node for region in _regions(child, tier)]
    if not isinstance(node, dict):
        return []
    if "ranges" in node:
        return [(tier, node)]
    return [one for key in node for one in _regions(node[key], str(node.get("from_name", key)))]
