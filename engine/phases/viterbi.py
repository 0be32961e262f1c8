"""The likeliest sequence of phases, given how phases follow each other in the training labels."""

from collections.abc import Iterable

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

    Each phase has two states. The first holds the best path that is now in that phase, and the
    second the best whose last segment has support already. Only the second may be left.

    With `strict`, only the counted chances apply, as they do in a run that began in format 1.
    """
    frames, phases = probabilities.shape
    if strict:
        evidence = np.log(np.maximum(probabilities, 1e-6), dtype=np.float64)
        chances, supported = np.log(transitions), np.full((frames, phases), True)
    else:
        evidence, supported = log_evidence(probabilities), support(probabilities)
        chances = log_move_chances(transitions)
    evidence = np.tile(evidence, 2)  # (frames, states)
    arrival = _arrival_by_state(chances[:phases, :phases])
    every_state = np.arange(2 * phases)

    # In a frame that supports a phase, its second state is reached in all the ways of its first.
    reached_as = np.tile(every_state, (frames, 1))
    reached_as[:, phases:][supported] -= phases

    came_from = np.zeros((frames, 2 * phases), dtype=np.intp)
    start = np.concatenate([chances[OUTSIDE, :phases], np.full(phases, -np.inf)])
    best = start[reached_as[0]] + evidence[0]
    row_starts = every_state * len(every_state)
    for rows, sources, seen in zip(reached_as[1:], came_from[1:], evidence[1:], strict=True):
        routes = arrival.take(rows, axis=0)
        routes += best
        routes.argmax(axis=1, out=sources)
        best = routes.take(row_starts + sources) + seen

    path = np.empty(frames, dtype=np.int64)
    path[-1] = phases + np.argmax(best[phases:] + chances[:phases, OUTSIDE])
    for frame in range(frames - 1, 0, -1):
        path[frame - 1] = came_from[frame, path[frame]]
    return path % phases


def _arrival_by_state(moves: NDArray[np.float64]) -> NDArray[np.float64]:
    """(to, from): the log chances between states, from those between phases."""
    never = np.full_like(moves, -np.inf)
    stay = np.where(np.eye(len(moves), dtype=bool), moves, never)
    return np.block([[stay, moves.T], [never, stay]])
