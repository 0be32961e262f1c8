"""The likeliest sequence of phases, given how phases follow each other in the training labels."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from engine.phases.evidence import log_evidence, support
from engine.records.segments import UNLABELLED, Labels, Probabilities

Transitions = NDArray[np.float64]
"""(phases + 1, phases + 1): row i holds the chance of each phase in the frame after one of phase i.

The last row is how videos begin, and the last column how they end.
"""

OUTSIDE = -1
# Added to every count, so that a phase which training never showed has a row as well.
UNSEEN_COUNT = 1e-20
# A move that was counted once in a billion frames lies far above this, and an unseen one far below.
LEAST_SEEN_CHANCE = 1e-15

# The chances of what training never showed. They are tiny because neighbouring frames share their
# errors: overruling a chance of 1e-12 takes twelve frames at ten to one.
SKIP_CHANCE = 1e-4
RESTART_CHANCE = 1e-12
JUMP_CHANCE = 1e-20
# A wrong stretch takes two jumps inside a video but only one at either end, so that one is squared.
OUTSIDE_JUMP_CHANCE = JUMP_CHANCE**2
# Any phase may last, even if it never outlasted a frame in training.
LEAST_STAY_CHANCE = 0.5


def learn_transitions(videos: Iterable[Labels], phases: int) -> Transitions:
    """Count within each video. Phases on either side of an unlabelled gap follow each other."""
    counts = np.full((phases + 1, phases + 1), UNSEEN_COUNT)
    for labels in videos:
        path = np.concatenate([[OUTSIDE], labels[labels != UNLABELLED], [OUTSIDE]])
        np.add.at(counts, (path[:-1], path[1:]), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def log_move_chances(transitions: Transitions) -> NDArray[np.float64]:
    """The log chance of every move, seen in training or not, laid out as `transitions` is.

    A move is explained in the likeliest way: as a chain of seen moves that skips the phases on its
    way and may pass from the procedure's end to its start, or else as a jump.
    """
    phases = len(transitions) - 1
    chances = np.where(transitions >= LEAST_SEEN_CHANCE, transitions, 0)
    for passed, chance in enumerate([SKIP_CHANCE] * phases + [RESTART_CHANCE]):  # Floyd-Warshall
        chances = np.maximum(chances, chance * np.outer(chances[:, passed], chances[passed]))

    jumps = np.full_like(chances, OUTSIDE_JUMP_CHANCE)
    jumps[:phases, :phases] = JUMP_CHANCE
    np.fill_diagonal(jumps, LEAST_STAY_CHANCE)
    return np.log(np.maximum(chances, jumps))


def viterbi(probabilities: Probabilities, transitions: Transitions, strict: bool = False) -> Labels:
    """The path with the highest product of frame probabilities and move chances, among those that
    follow every run of sure frames and in which every segment has a frame that supports it.

    With `strict`, only the counted chances apply, as they do in a run that began in format 1.
    """
    return viterbi_paths([probabilities], transitions, strict)[0]


def viterbi_paths(
    videos: Sequence[Probabilities], transitions: Transitions, strict: bool = False
) -> list[Labels]:
    """Each video's `viterbi` path. They advance side by side, since most of a step is overhead.

    Each phase has two states. The first holds the best path that is now in that phase, and the
    second the best whose last segment has support already. Only the second may be left.
    """
    phases = videos[0].shape[1]
    chances = np.log(transitions) if strict else log_move_chances(transitions)
    best, reached_as = _evidence_by_state(videos, strict)  # (frames, videos, states)
    arrival = _arrival_by_state(chances[:phases, :phases])

    came_from = np.zeros_like(reached_as)
    start = np.concatenate([chances[OUTSIDE, :phases], np.full(phases, -np.inf)])
    best[0] += start[reached_as[0]]
    row_starts = 2 * phases * np.arange(best[0].size).reshape(best[0].shape)
    steps = zip(reached_as[1:], came_from[1:], best[:-1, :, None], best[1:], strict=True)
    for rows, sources, before, now in steps:
        routes = arrival.take(rows, axis=0)
        routes += before
        routes.argmax(axis=2, out=sources)
        now += routes.take(row_starts + sources)

    paths = []
    for place, video in enumerate(videos):
        ends = best[len(video) - 1, place, phases:] + chances[:phases, OUTSIDE]
        backwards = [phases + int(ends.argmax())]
        for frame in range(len(video) - 1, 0, -1):
            backwards.append(came_from.item(frame, place, backwards[-1]))
        paths.append(np.array(backwards[::-1], dtype=np.int64) % phases)
    return paths


def _evidence_by_state(
    videos: Sequence[Probabilities], strict: bool
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Each state's log evidence, and the state as which it is reached, padded to one length."""
    phases = videos[0].shape[1]
    evidence = np.zeros((max(map(len, videos)), len(videos), 2 * phases))
    reached_as = np.tile(np.arange(2 * phases), (*evidence.shape[:2], 1))
    for place, video in enumerate(videos):
        own = np.log(np.maximum(video, 1e-6), dtype=np.float64) if strict else log_evidence(video)
        evidence[: len(video), place] = np.tile(own, 2)
        # Where a frame supports a phase, its second state is reached in the ways of its first.
        reached_as[: len(video), place, phases:] -= phases * (strict or support(video))
    return evidence, reached_as


def _arrival_by_state(moves: NDArray[np.float64]) -> NDArray[np.float64]:
    """(to, from): the log chances between states, from those between phases."""
    never = np.full_like(moves, -np.inf)
    stay = np.where(np.eye(len(moves), dtype=bool), moves, never)
    return np.block([[stay, moves.T], [never, stay]])
