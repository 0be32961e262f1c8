"""Try every decoder on a trial's probabilities, and let validation choose."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from engine.phases.decoders import RAW, Decoder, decode_videos
from engine.phases.probabilities import TrialProbabilities
from engine.records.metrics import ACCURACY, METRICS, Metric, score
from engine.records.phases import PhaseResult, Timeline
from engine.records.predictions import Predictions
from engine.records.segments import segment_array


def decode_split(trial: TrialProbabilities, split: str, decoder: Decoder) -> Predictions:
    """Each video is decoded alone, so that smoothing never crosses from one to the next."""
    return _decode(trial, split, [decoder])[decoder]


def _decode(
    trial: TrialProbabilities, split: str, decoders: Sequence[Decoder]
) -> dict[Decoder, Predictions]:
    videos = trial.of_split(split)
    by_fold = {}
    for fold in {video.fold for video in videos}:
        own = [video for video in videos if video.fold == fold]
        probabilities, transitions = [x.probabilities for x in own], trial.transitions_for(own[0])
        decoded = decode_videos(probabilities, decoders, transitions)
        by_fold[fold] = {decoder: iter(labels) for decoder, labels in decoded.items()}
    return {
        decoder: Predictions(
            [(video.truth, next(by_fold[video.fold][decoder])) for video in videos],
            background=trial.background,
            fps=trial.known_fps,
        )
        for decoder in dict.fromkeys(decoders)
    }


def score_decoders(
    trial: TrialProbabilities, split: str, decoders: Sequence[Decoder]
) -> dict[str, SimpleNamespace]:
    """Each decoder's scores, as attributes that are named after their metrics."""
    decoded = _decode(trial, split, decoders)
    return {x.name: SimpleNamespace(**score(own)) for x, own in decoded.items()}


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
    decoded = {split: _decode(trial, split, decoders) for split in splits}
    folds = np.array([video.fold for video in trial.of_split("val")])
    by_fold = [decoded["val"]]  # With one fold, what the choice computes serves the record too.
    if folds.any():
        places = (np.flatnonzero(folds == fold) for fold in range(folds.max() + 1))
        by_fold = [{x: own.take(each) for x, own in decoded["val"].items()} for each in places]
    chosen = [_best(each, metric) for each in by_fold]
    predictions = {split: _as_chosen(trial, split, decoded[split], chosen) for split in splits}
    timelines = {
        video.name: Timeline(
            raw=segment_array(video.probabilities.argmax(axis=1)).tolist(),
            smoothed=segment_array(labels).tolist(),
        )
        for split in splits
        for video, (_, labels) in zip(trial.of_split(split), predictions[split].pairs, strict=True)
    }
    means = {k: {x.name: metric.of(own) or 0.0 for x, own in decoded[k].items()} for k in splits}
    result = PhaseResult(
        decoder=chosen[kept].name,
        fold_decoders=[decoder.name for decoder in chosen] if len(chosen) > 1 else [],
        val_sweep=means["val"],
        background=trial.background,
        timelines=timelines,
    )
    if "test" in splits:
        test = predictions["test"]
        result.test_sweep = means["test"]
        result.metrics = score(replace(test, probabilities=None))
        result.raw_metrics = score(decoded["test"][RAW])
        result.confusion = test.confusion(len(trial.phases)).tolist()
    return result, predictions


def _best(decoded: dict[Decoder, Predictions], metric: Metric) -> Decoder:
    """Of equal decoders, the one with the best edit score is chosen, and then the simplest."""
    scores = {decoder: metric.of(own) for decoder, own in decoded.items()}
    best, edit = metric.best(decoded, scores.get), METRICS["edit"]
    equals = [decoder for decoder in decoded if best and scores[decoder] == scores[best]]
    return edit.best(equals, lambda decoder: edit.of(decoded[decoder])) or RAW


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
        fps=trial.known_fps,
    )
