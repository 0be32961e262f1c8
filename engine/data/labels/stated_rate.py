"""A comment such as `# fps: 10`, which gives the rate at which its file counts frames."""

import re
from dataclasses import replace

import numpy as np

from engine.data.labels.annotation import Annotation
from engine.data.labels.clock import SLACK_DRIFT, Clock
from engine.data.labels.table import TextTable
from engine.data.labels.timing import HIGHEST_FPS, Timing

_COMMENT = re.compile(r'^[ \t"]*#.*(?:fps|frame[ _-]?rate).*', re.I | re.M)
_NUMBER = r"(\d+(?:[.,]\d+)?)"
# A word before it, as in `camera fps: 240`, may make it the rate of something else.
_RATE = re.compile(
    rf"[#,;]\s*(?:(?:label[ _]?)?(?:fps|frame[ _-]?rate)[\s:=,;]+{_NUMBER}(?: ?fps| ?hz)?"
    rf'|{_NUMBER} ?fps)[\s"]*(?=$|[,;](?!\d))',
    re.I,
)


def stated_rate(table: TextTable) -> float | None:
    """Return the rate that the file's comments give, if they plainly give one."""
    found = (match for line in _COMMENT.findall(table.text) for match in _RATE.findall(line))
    rates = {float("".join(match).replace(",", ".")) for match in found}
    return rates.pop() if len(rates) == 1 and 0 < min(rates) <= HIGHEST_FPS else None


def with_stated_rate(table: TextTable, annotations: list[Annotation]) -> list[Annotation]:
    if not _COMMENT.search(table.text):
        return annotations
    fps = stated_rate(table)

    def stating(annotation: Annotation) -> Annotation:
        if annotation.unit != "frames":
            return annotation
        if fps is None:
            return annotation.noting("the comment on a rate is not used; write it like '# fps: 10'")
        if table.predicted:
            return replace(annotation, timing=annotation.timing or Timing.at(fps, annotation.end))
        return annotation.changed(fps=fps)

    return list(map(stating, annotations))


def rate_settled(annotation: Annotation, clock: Clock, label_fps: float | None) -> Annotation:
    """Keep the file's own rate only if its frames must be placed by it, and note the outcome."""
    fps = annotation.fps
    if fps is None or fps == label_fps:
        return annotation
    if label_fps:
        reason = f"the labels' rate is set to {label_fps:g}"
    elif clock.times is None:
        reason = f"the video's rate is unknown without {clock.rate_option}"
    elif abs(fps * np.ptp(clock.times) / clock.frames - 1) <= SLACK_DRIFT:
        return annotation.changed(fps=None)
    elif abs(annotation.end - clock.frames) <= clock.slack + annotation.held:
        reason = "the frames end where the video's own do"
    else:
        noted = annotation.noting(f"frames count at {fps:g} a second, as a comment says")
        return noted.changed(unit_is_guessed=False)
    note = f"the comment's rate of {fps:g} fps is not used, as {reason}"
    return annotation.changed(fps=None).noting(note)
