"""Try every decoder on a trial's probabilities, and let validation choose."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from engine.phases.decoders import RAW, Decoder
from engine.phases.probabilities import TrialProbabilities
from engine.records.metrics import ACCURACY, METRICS, Metric, score
from engine.records.phases import PhaseResult, Timeline
from engine.records.predictions import Predictions
from engine.records.segments import to_segments


def decode_split(trial: TrialProbabilities, split: str, decoder: Decoder) -> Predictions:
    """Each video is decoded alone, so that smoothing never crosses from one to the next."""
    pairs = [
        (video.truth, decoder.decode(video.probabilities, trial.transitions_for(video)))
        for video in trial.of_split(split)
    ]
    return Predictions(pairs, background=trial.background)


def score_decoders(
    trial: TrialProbabilities, split: str, decoders: Sequence[Decoder]
) -> dict[str, SimpleNamespace]:
    """Each decoder's scores, as attributes that are named after their metrics."""
    return {x.name: SimpleNamespace(**score(decode_split(trial, split, x))) for x in decoders}


def decoder_metric(metric: Metric) -> Metric:
    """The metric that chooses a decoder. No decoder changes one that reads probabilities."""
    return ACCURACY if metric.needs_probabilities else metric


def sweep(
    trial: TrialProbabilities, decoders: Sequence[Decoder], metric: Metric = ACCURACY, kept: int = 0
) -> tuple[PhaseResult, dict[str, Predictions]]:
    """The trial's record, and the chosen decoder's predictions for each split that it has.

    Each fold chooses its own decoder, and the record names that of the `kept` one.
    """
    metric = decoder_metric(metric)
    splits = [split for split in ("val", "test") if trial.of_split(split)]
    decoded = {k: {x: decode_split(trial, k, x) for x in decoders} for k in splits}
    folds = np.array([video.fold for video in trial.of_split("val")])
    chosen = [
        _best(
            {x: own.take(np.flatnonzero(folds == fold)) for x, own in decoded["val"].items()},
            metric,
        )
        for fold in range(folds.max() + 1)
    ]
    predictions = {split: _as_chosen(trial, split, decoded[split], chosen) for split in splits}
    timelines = {
        video.name: Timeline(
            raw=list(to_segments(RAW.decode(video.probabilities))),
            smoothed=list(to_segments(labels)),
        )
        for split in splits
        for video, (_, labels) in zip(trial.of_split(split), predictions[split].pairs, strict=True)
    }
    means = {k: {x.name: metric.of(own) or 0.0 for x, own in decoded[k].items()} for k in splits}
    result = PhaseResult(
        decoder=chosen[kept].name,
        fold_decoders=[decoder.name for decoder in chosen] if len(chosen) > 1 else [],
        val_sweep=means["val"],
        timelines=timelines,
    )
    if "test" in splits:
        test = predictions["test"]
        result.test_sweep = means["test"]
        result.metrics = score(Predictions(test.pairs, background=trial.background))
        result.raw_metrics = score(decoded["test"][RAW])
        result.confusion = test.confusion(len(trial.phases)).tolist()
    return result, predictions


def _best(decoded: dict[Decoder, Predictions], metric: Metric) -> Decoder:
    """Of equal decoders, the one with the best edit score is chosen, and then the simplest."""
    by_edit = sorted(decoded, key=lambda decoder: -(METRICS["edit"].of(decoded[decoder]) or 0))
    return metric.best(by_edit, lambda decoder: metric.of(decoded[decoder])) or RAW


def _as_chosen(
    trial: TrialProbabilities,
    split: str,
    decoded: dict[Decoder, Predictions],
    chosen: list[Decoder],
) -> Predictions:
    videos = trial.of_split(split)
    return Predictions(
        [decoded[chosen[video.fold]].pairs[place] for place, video in enumerate(videos)],
        background=trial.background,
        probabilities=np.concatenate([video.probabilities for video in videos]),
        examples=np.array([video.example for video in videos]),
        groups=None if videos[0].group is None else np.array([video.group for video in videos]),
        folds=np.array([video.fold for video in videos]) if len(chosen) > 1 else None,
    )
