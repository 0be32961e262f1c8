"""The likeliest sequence of phases, given how phases follow each other in the training labels."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from engine.phases.segments import UNLABELLED, Labels, Probabilities

Transitions = NDArray[np.float64]
"""(phases + 1, phases + 1): row i holds the chance of each phase in the frame after one of phase i.

The last row is how videos begin, and the last column how they end.
"""

OUTSIDE = -1
# Added to every count, so that an order which training never showed is possible. It is tiny
# because neighbouring frames share their errors: overruling it takes 20 frames at ten to one.
UNSEEN_COUNT = 1e-20
# No single frame can rule a phase out.
LEAST_PROBABILITY = 1e-6


def learn_transitions(videos: Iterable[Labels], phases: int) -> Transitions:
    """Count within each video. Phases on either side of an unlabelled gap follow each other."""
    counts = np.full((phases + 1, phases + 1), UNSEEN_COUNT)
    for labels in videos:
        path = np.concatenate([[OUTSIDE], labels[labels != UNLABELLED], [OUTSIDE]])
        np.add.at(counts, (path[:-1], path[1:]), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def viterbi(probabilities: Probabilities, transitions: Transitions) -> Labels:
    """The path with the highest product of frame probabilities and transition chances."""
    frames, phases = probabilities.shape
    evidence = np.log(np.maximum(probabilities, LEAST_PROBABILITY), dtype=np.float64)
    chances = np.log(transitions)
    arrival = chances[:phases, :phases].T  # (to, from)
    every_phase = np.arange(phases)

    came_from = np.zeros((frames, phases), dtype=np.intp)
    best = chances[OUTSIDE, :phases] + evidence[0]
    for frame in range(1, frames):
        routes = arrival + best
        came_from[frame] = routes.argmax(axis=1)
        best = routes[every_phase, came_from[frame]] + evidence[frame]

    path = np.empty(frames, dtype=np.int64)
    path[-1] = np.argmax(best + chances[:phases, OUTSIDE])
    for frame in range(frames - 1, 0, -1):
        path[frame - 1] = came_from[frame, path[frame]]
    return path
