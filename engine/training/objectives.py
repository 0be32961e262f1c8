"""Measuring a search's objectives on a trained candidate. Only validation data is read."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from engine.data.images import open_splits
from engine.training.augment import Preprocessor
from engine.training.footprint import multiply_adds, peak_memory
from engine.training.latency import measure_latencies
from engine.training.loop import Trainer
from engine.training.robustness import robust_accuracy
from engine.training.trial import build_on

MOST_ATTACKED_IMAGES = 2_000
MOST_ATTACKED_CLIPS = 64


def measure_objectives(trainer: Trainer) -> dict[str, float | None]:
    """Those with a weight, by their names in a candidate's record."""
    job = trainer.job
    wanted = job.spec.search.weights.by_measure()
    # Costs are those of the network as it would be deployed, without the training rewrites.
    stock = build_on(trainer.context.device, job.network, replace(job.inputs, weights={})).eval()
    channels, *sides = job.inputs.data.shape
    example = torch.randn(1, *sides, channels, device=trainer.device).movedim(-1, 1)
    measured: dict[str, float | None] = {}
    if "latency_ms" in wanted or "scaled_cost_change" in wanted:
        measured |= measure_latencies({"latency_ms": stock}, example, trainer.timing_lock)
    if "memory_mb" in wanted:
        measured["memory_mb"] = peak_memory(stock, example) / 1e6
    if job.spec.search.space == "activations":  # A genome's plan has given them already.
        measured["flops"] = multiply_adds(stock, example)
    if "robustness" in wanted:
        measured["robustness"] = _robustness(trainer)
    return measured


def _robustness(trainer: Trainer) -> float:
    """In fp32, as bf16 would round an input by about as much as an attack moves it."""
    pixels = Preprocessor(trainer.job.inputs.data, trainer.device)
    model = trainer.model.eval()

    def classify(images: Tensor) -> Tensor:
        trainer.timing_lock.give_way()
        return model(pixels.plain(images))

    batches = _clips(trainer) if trainer.job.inputs.data.video else _images(trainer)
    return robust_accuracy(classify, batches, trainer.job.spec.search)


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def _images(trainer: Trainer) -> Iterator[tuple[Tensor, Tensor]]:
    job = trainer.job
    split = open_splits(job.inputs.entry, job.spec.data)["val"]
    chosen = _evenly(len(split.rows), MOST_ATTACKED_IMAGES)
    # A batch that could be trained on leaves room for an attack's backward pass.
    size = job.spec.train.batch_size or 1
    for part in np.split(chosen, range(size, len(chosen), size)):
        yield _on_device(trainer, split.pixels[split.rows[part]], split.labels[part])


def _clips(trainer: Trainer) -> Iterator[tuple[Tensor, Tensor]]:
    from engine.data.videos.prepared import open_videos
    from engine.training.clip_layout import ClipLayout

    layout = ClipLayout.of(trainer.job.spec.phases)
    videos = open_videos(trainer.job.inputs.entry).of_split("val")
    anchors = [(video, frame) for video in videos for frame in np.flatnonzero(video.labels >= 0)]
    for context in _evenly(len(anchors), MOST_ATTACKED_CLIPS):
        video, frame = anchors[context]
        indices = layout.centred_on(int(frame), len(video.labels))
        targets = video.labels[indices if layout.head == "frame" else frame]
        yield _on_device(trainer, video.frames()[indices][None], np.asarray(targets)[None])


def _on_device(trainer: Trainer, pixels: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
    device = trainer.device
    return torch.tensor(pixels, device=device), torch.tensor(labels, device=device).long()
