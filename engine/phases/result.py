"""From a trial's probabilities to what its record keeps."""

from collections.abc import Sequence
from dataclasses import asdict

from engine.phases.decoders import RAW, Decoder
from engine.phases.metrics import Scores, confusion
from engine.phases.probabilities import TrialProbabilities
from engine.phases.sweep import choose, decode_split, score_decoders
from engine.records.phases import PhaseResult, Timeline
from engine.records.segments import to_segments


def phase_result(trial: TrialProbabilities, decoders: Sequence[Decoder]) -> PhaseResult:
    """Validation chooses the decoder. Test videos, if the trial has any yet, only report."""
    validation = score_decoders(trial, "val", decoders)
    chosen = next(each for each in decoders if each.name == choose(validation).name)
    timelines = {
        video.name: Timeline(
            raw=list(to_segments(RAW.decode(video.probabilities))),
            smoothed=list(to_segments(chosen.decode(video.probabilities, trial.transitions))),
        )
        for video in trial.videos
    }
    result = PhaseResult(
        decoder=chosen.name, val_sweep=_accuracies(validation), timelines=timelines
    )
    if trial.of_split("test"):
        test = score_decoders(trial, "test", decoders)
        result.test_sweep = _accuracies(test)
        result.metrics = asdict(test[chosen.name])
        result.raw_metrics = asdict(test[RAW.name])
        result.confusion = confusion(
            decode_split(trial, "test", chosen), len(trial.phases)
        ).tolist()
    return result


def _accuracies(scores: dict[str, Scores]) -> dict[str, float]:
    return {decoder: each.accuracy for decoder, each in scores.items()}
