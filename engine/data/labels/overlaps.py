"""Give each frame one phase: drop the ignored phases, and settle or refuse overlaps."""

from dataclasses import replace
from itertools import pairwise

from engine.base.errors import BadInput
from engine.data.labels.annotation import NO_PHASE, Annotation, Span
from engine.data.labels.choices import quoted
from engine.data.labels.clock import ROUNDING_SECONDS
from engine.data.labels.names import plain


def without_ignored(annotation: Annotation) -> Annotation:
    """Take the names off the ignored phases. Their spans still tell how far the file reaches."""
    choices = annotation.choices
    ignored = set(filter(choices.ignores, {span.phase for span in annotation.spans}))
    if not ignored:
        return annotation

    def unnamed(span: Span) -> list[Span]:
        return [span._replace(phase=NO_PHASE) if span.phase in ignored else span]

    names = sorted(set(map(choices.name_of, ignored)), key=plain)
    return annotation.with_spans(unnamed).noting(*(f"'{name}' is ignored" for name in names))


def settled(annotation: Annotation) -> Annotation:
    """Cut overlapping spans so that the first in priority, and then in score, has each frame."""
    lasting = sorted(span for span in annotation.named if span.stop > span.start)
    overlaps = (pair for pair in pairwise(lasting) if _overlap(*pair))
    if (first := next(overlaps, None)) is None:
        return annotation
    choices = annotation.choices
    if not choices.priority and not annotation.may_overlap:
        raise _refusal(annotation, *first)

    ranks = {phase: choices.rank(phase) for phase in {span.phase for span in lasting}}

    def order(span: Span) -> tuple[int, float]:
        return ranks[span.phase], -span.score

    waiting = lasting[::-1]
    active: list[Span] = []
    pieces: list[Span] = []
    notes: dict[str, None] = {}
    for start, stop in pairwise(sorted({bound for span in lasting for bound in span[:2]})):
        active = [span for span in active if span.stop > start]
        while waiting and waiting[-1].start <= start:
            active.append(waiting.pop())
        if not active:
            continue
        winner, *losers = sorted(active, key=order)
        for loser in (span for span in losers if _overlap(winner, span)):
            if ranks[winner.phase] != ranks[loser.phase]:
                notes[f"overlaps are settled in the order {quoted(choices.priority)}"] = None
            elif plain(winner.phase) == plain(loser.phase):
                notes["overlapping segments of one phase are joined"] = None
            elif winner.score != loser.score:
                notes["of overlapping segments, the one with the higher score counts"] = None
            else:
                raise _refusal(annotation, winner, loser)
        if pieces and pieces[-1].stop == start and pieces[-1].phase == winner.phase:
            start = pieces.pop().start
        pieces.append(winner._replace(start=start, stop=stop))
    unnamed = set(annotation.spans).difference(annotation.named)
    return replace(annotation, spans=sorted([*pieces, *unnamed])).noting(*notes)


def _overlap(one: Span, other: Span) -> bool:
    earlier, later = sorted([one, other])
    return earlier.stop - later.start > ROUNDING_SECONDS


def _refusal(annotation: Annotation, earlier: Span, later: Span) -> BadInput:
    one_frame = annotation.unit == "frames" and earlier.stop - later.start == 1
    included = one_frame and not annotation.ends_excluded and annotation.format != "one-hot table"
    reason = "a segment includes its end frame" if included else "a frame has one phase"
    prefix = annotation.choices.prefix
    other_way = (
        f"put the one that wins first in {prefix}priority, or leave one out with {prefix}ignore"
    )
    if plain(earlier.phase) == plain(later.phase):
        other_way = f"or name the phase in {prefix}priority, which joins them"
    return annotation.error(
        later,
        f"'{later.phase}' overlaps '{earlier.phase}' ({earlier.place}); {reason}, so end the one "
        f"before the other starts, {other_way}",
    )
