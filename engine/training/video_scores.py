"""From the probabilities of a trial's videos to its evaluation."""

import numpy as np

from engine.phases.decoders import candidates
from engine.phases.probabilities import TrialProbabilities
from engine.phases.sweep import sweep
from engine.records.config import TrialConfig
from engine.records.metrics import METRICS
from engine.training.loader import Evaluation


def evaluate_videos(trial: TrialProbabilities, config: TrialConfig, kept: int = 0) -> Evaluation:
    """Return the best decoder's predictions, with the loss of the raw probabilities."""
    assert config.phases
    decoders = candidates(config.phases.windows, config.phases.online, config.strict_viterbi)
    result, predictions = sweep(trial, decoders, METRICS[config.metric], kept)
    loss = METRICS["log_loss"].of(predictions["val"])
    return Evaluation(predictions, np.nan if loss is None else loss, result, trial)
