"""Try every decoder on a trial's probabilities, and let validation choose."""

from collections.abc import Sequence
from types import SimpleNamespace

from engine.phases.decoders import RAW, Decoder
from engine.phases.probabilities import TrialProbabilities
from engine.records.metrics import ACCURACY, Metric, score
from engine.records.phases import PhaseResult, Timeline
from engine.records.predictions import Predictions
from engine.records.segments import to_segments


def decode_split(trial: TrialProbabilities, split: str, decoder: Decoder) -> Predictions:
    """Each video is decoded alone, so that smoothing never crosses from one to the next."""
    pairs = [
        (video.truth, decoder.decode(video.probabilities, trial.transitions))
        for video in trial.of_split(split)
    ]
    return Predictions(pairs, background=trial.background)


def score_decoders(
    trial: TrialProbabilities, split: str, decoders: Sequence[Decoder]
) -> dict[str, SimpleNamespace]:
    """Each decoder's scores, as attributes that are named after their metrics."""
    return {x.name: SimpleNamespace(**score(decode_split(trial, split, x))) for x in decoders}


def sweep(
    trial: TrialProbabilities, decoders: Sequence[Decoder], metric: Metric = ACCURACY
) -> tuple[PhaseResult, dict[str, Predictions]]:
    """The trial's record, and the chosen decoder's predictions for each split that it has.

    Of equal decoders, the one with the best edit score is chosen, and then the simplest.
    """
    splits = [split for split in ("val", "test") if trial.of_split(split)]
    scores = {split: score_decoders(trial, split, decoders) for split in splits}
    means = {k: {x: getattr(own[x], metric.name) for x in own} for k, own in scores.items()}
    by_edit = sorted(decoders, key=lambda decoder: -scores["val"][decoder.name].edit)
    chosen = metric.best(by_edit, lambda decoder: means["val"][decoder.name]) or RAW
    predictions = {split: decode_split(trial, split, chosen) for split in splits}
    timelines = {
        video.name: Timeline(
            raw=list(to_segments(RAW.decode(video.probabilities))),
            smoothed=list(to_segments(labels)),
        )
        for split in splits
        for video, (_, labels) in zip(trial.of_split(split), predictions[split].pairs, strict=True)
    }
    result = PhaseResult(decoder=chosen.name, val_sweep=means["val"], timelines=timelines)
    if "test" in splits:
        result.test_sweep = means["test"]
        result.metrics = vars(scores["test"][chosen.name])
        result.raw_metrics = vars(scores["test"][RAW.name])
        result.confusion = predictions["test"].confusion(len(trial.phases)).tolist()
    return result, predictions
