"""Measuring a search's objectives on a trained candidate. Only validation data is read."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from engine.data.images import open_splits
from engine.training.augment import Preprocessor
from engine.training.batch_sizes import BatchSizes
from engine.training.footprint import multiply_adds, peak_memory
from engine.training.latency import timing_input
from engine.training.loop import Trainer
from engine.training.robustness import robust_accuracy
from engine.training.tf32 import without_tf32

MOST_ATTACKED_IMAGES = 2_000
MOST_ATTACKED_CLIPS = 64


def measure_objectives(trainer: Trainer, deployed: nn.Module) -> dict[str, float]:
    """Measure what the config asks for, but latency. Costs are those of the `deployed` network."""
    example = timing_input(trainer.job.config.input.shape, trainer.device)
    measurements = {
        "memory_mb": lambda: peak_memory(deployed, example) / 1e6,
        "flops": lambda: multiply_adds(deployed, example),
        "robustness": lambda: _robustness(trainer, deployed),
    }
    return {k: measure() for k, measure in measurements.items() if k in trainer.job.config.measures}


def _robustness(trainer: Trainer, deployed: nn.Module) -> float:
    """Attack in fp32, since bf16 would round an input by about as much as an attack moves it."""
    config = trainer.job.config
    assert config.attack
    preprocessor = Preprocessor(config.input, trainer.device)
    model = trainer.model.eval()

    def classify(images: Tensor) -> Tensor:
        trainer.timing_lock.give_way()
        return model(preprocessor.plain(images))

    batches = _clips(trainer) if config.phases else _images(trainer)
    loader = trainer.loader
    sizes = BatchSizes(deployed, loader.example(), loader.batch_size, trainer.precision)
    is_noise = config.attack.method == "noise"
    at_once = trainer.evaluation_batches["fp32"] if is_noise else sizes.for_attack()
    with without_tf32(trainer.device):
        return robust_accuracy(classify, batches, config.attack, at_once)


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def _images(trainer: Trainer) -> Iterator[tuple[Tensor, Tensor]]:
    job = trainer.job
    split = open_splits(job.files.entry, job.files.partition)["val"]
    chosen = _evenly(len(split.rows), MOST_ATTACKED_IMAGES)
    size = job.config.train.batch_size or 1
    for part in np.split(chosen, range(size, len(chosen), size)):
        yield _on_device(trainer, split.pixels[split.rows[part]], split.labels[part])


def _clips(trainer: Trainer) -> Iterator[tuple[Tensor, Tensor]]:
    from engine.data.videos.prepared import open_videos
    from engine.training.clip_layout import ClipLayout

    assert trainer.job.config.phases
    layout = ClipLayout.of(trainer.job.config.phases)
    videos = open_videos(trainer.job.files.entry).of_split("val", trainer.job.files.partition)
    anchors = [(video, frame) for video in videos for frame in np.flatnonzero(video.labels >= 0)]
    for context in _evenly(len(anchors), MOST_ATTACKED_CLIPS):
        video, frame = anchors[context]
        indices = layout.centred_on(int(frame), len(video.labels))
        targets = video.labels[indices if layout.head == "frame" else frame]
        yield _on_device(trainer, video.frames()[indices][None], np.asarray(targets)[None])


def _on_device(trainer: Trainer, pixels: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
    device = trainer.device
    return torch.tensor(pixels, device=device), torch.tensor(labels, device=device).long()
