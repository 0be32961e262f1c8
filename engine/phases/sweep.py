"""Try every decoder on a trial's probabilities, and let validation choose."""

from collections.abc import Sequence

from engine.phases.decoders import Decoder
from engine.phases.metrics import Pair, Scores, score
from engine.phases.probabilities import TrialProbabilities


def decode_split(trial: TrialProbabilities, split: str, decoder: Decoder) -> list[Pair]:
    """Each video is decoded alone, so that smoothing never crosses from one to the next."""
    return [
        (video.truth, decoder.decode(video.probabilities, trial.transitions))
        for video in trial.of_split(split)
    ]


def score_decoders(
    trial: TrialProbabilities, split: str, decoders: Sequence[Decoder]
) -> dict[str, Scores]:
    return {
        decoder.name: score(decode_split(trial, split, decoder), trial.background)
        for decoder in decoders
    }


def choose(validation: dict[str, Scores]) -> Decoder:
    """The most accurate decoder; of equals, the one with the best edit score, then the first."""
    best = max(validation, key=lambda name: (validation[name].accuracy, validation[name].edit))
    return Decoder.named(best)
