"""What one video's probabilities say for each phase, whatever the usual order of phases is."""

import numpy as np
from numpy.typing import NDArray

from engine.records.segments import UNLABELLED, Probabilities, segment_array

# Just under nine in ten, so that rounding never decides about a network that is 90% sure.
SURE_PROBABILITY = 0.89
# Anything shorter may be a flicker.
SURE_FRAMES = 3
# No single frame can rule a phase out.
LEAST_PROBABILITY = 1e-4
# A phase that is not a frame's likeliest needs this probability there, this many times its mean
# over the video, and this share of the likeliest phase's.
SUPPORT_PROBABILITY = 0.1
SUPPORT_RISE = 2
SUPPORT_SHARE = 1 / 3


def log_evidence(probabilities: Probabilities) -> NDArray[np.float64]:
    """Log probabilities, in which a run of sure frames rules out every other phase."""
    evidence = np.log(np.maximum(probabilities, LEAST_PROBABILITY), dtype=np.float64)
    is_sure = probabilities.max(axis=1) >= SURE_PROBABILITY
    sure_labels = np.where(is_sure, probabilities.argmax(axis=1), UNLABELLED)
    runs = segment_array(sure_labels)
    for start, stop, phase in runs[runs[:, 1] - runs[:, 0] >= SURE_FRAMES].tolist():
        evidence[start:stop] = -np.inf
        evidence[start:stop, phase] = 0
    return evidence


def support(probabilities: Probabilities) -> NDArray[np.bool_]:
    """(frames, phases): whether the frame is a sign that the phase takes place at all.

    A frame supports its likeliest phase, and any whose probability peaks there: a weak network
    seldom puts a short phase first. A probability that stays level is a sign of nothing.
    """
    peak = np.maximum(SUPPORT_PROBABILITY, SUPPORT_RISE * probabilities.mean(axis=0))
    rival = SUPPORT_SHARE * probabilities.max(axis=1, keepdims=True)
    supported: NDArray[np.bool_] = probabilities >= np.maximum(peak, rival)
    supported[np.arange(len(probabilities)), probabilities.argmax(axis=1)] = True
    return supported
