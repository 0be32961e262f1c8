"""Every augmentation at once on one CPU thread: hsx by batch, and torchvision image by image.

    python -m benchmarks.augmentation [--rounds 9]

Each contender goes from uint8 pixels in memory to a normalised, mixed batch with its targets. All
run in one process with a worker's settings, take turns, and are timed by CPU time.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from types import ModuleType
from unittest import mock

import numpy as np
import torch
from PIL import Image
from rich.table import Table
from sklearn.datasets import load_sample_images
from torch import Tensor
from torchvision.transforms import v2

from engine.records.config import Input
from engine.runner.local import worker_environment
from engine.spec import Train
from engine.system.devices import cpu_name
from engine.training.augment import Augmenter, draw_augmentation, tensor_ops
from hsx_tui.cli.output import console
from hsx_tui.views.text import table

Size = tuple[int, int]
Contender = Callable[[], object]

BATCHES_A_ROUND = {(32, 32): 4, (96, 48): 3, (224, 224): 1}
BATCH, CLASSES, ROUNDS = 128, 10, 9
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
RECIPE = Train(
    flip=True, resized_crop=0.35, trivial_augment=True, colour_jitter=0.4, mixup=0.2, cutmix=1.0
)


def photographs(size: Size) -> np.ndarray:
    """A batch of parts of scikit-learn's two photographs."""
    whole = [Image.fromarray(each) for each in load_sample_images().images]
    torch.manual_seed(0)
    return np.stack([v2.RandomResizedCrop(size)(whole[index % 2]) for index in range(BATCH)])


def hsx(pixels: Tensor, labels: Tensor, train: Train, passes: ModuleType | None) -> Contender:
    size = pixels.shape[1:3]
    data = Input.model_construct(shape=[3, *size], mean=MEAN, std=STD)
    augmenter = Augmenter(data, train, torch.device("cpu"), passes)
    random, draws = np.random.default_rng(0), augmenter.draws(0, 0)

    def batch() -> object:
        order = torch.from_numpy(random.permutation(BATCH))
        moves = torch.from_numpy(draw_augmentation(random, BATCH, size, train))
        begun = augmenter.begin(pixels.index_select(0, order), draws)
        return augmenter.finish(labels[order], moves, *begun)

    return batch


def torchvision(images: list, labels: Tensor, train: Train, size: Size) -> Contender:
    """Only the conversion, the normalisation and the mixing, which allow it, go by batch."""
    ratio, jitter = size[1] / size[0], train.colour_jitter
    steps = [
        v2.RandomResizedCrop(size, (train.resized_crop, 1), (ratio * 3 / 4, ratio * 4 / 3)),
        v2.TrivialAugmentWide(),
        v2.ColorJitter(jitter, jitter, jitter, jitter / 4),
        v2.RandomCrop(size, train.crop, padding_mode="reflect"),
        v2.RandomHorizontalFlip(),
    ]
    each = v2.Compose(steps + [v2.PILToTensor()] * isinstance(images[0], Image.Image))
    normalise = v2.Normalize([255 * x for x in MEAN], [255 * x for x in STD], inplace=True)
    mixup = v2.MixUp(alpha=train.mixup, num_classes=CLASSES)
    mix = v2.RandomChoice([mixup, v2.CutMix(alpha=train.cutmix, num_classes=CLASSES)])
    random = np.random.default_rng(0)

    def batch() -> object:
        order = random.permutation(BATCH)
        inputs = normalise(torch.stack([each(images[index]) for index in order]).float())
        # A plain slice, since RandomErasing draws other boxes and takes longer.
        corners = random.integers(0, size, (BATCH, 2)) - train.cutout // 2
        for image, (top, left) in zip(inputs, corners, strict=True):
            image[:, max(0, top) : top + train.cutout, max(0, left) : left + train.cutout] = 0
        return mix(inputs, labels[order])

    return batch


def race(size: Size, rounds: int) -> dict[str, float]:
    """Each contender's median, in microseconds an image."""
    torch.set_num_threads(1)
    train = RECIPE.model_copy(update={"crop": min(size) // 8, "cutout": min(size) // 4})
    arrays = photographs(size)
    pixels, labels = torch.from_numpy(arrays), torch.arange(BATCH) % CLASSES
    planar = pixels.movedim(-1, 1)
    contenders = {
        "PIL": torchvision([Image.fromarray(each) for each in arrays], labels, train, size),
        "planar": torchvision(list(planar.contiguous()), labels, train, size),
        "interleaved": torchvision(list(planar), labels, train, size),
        "tensor_ops": hsx(pixels, labels, train, tensor_ops),
        "hsx": hsx(pixels, labels, train, None),
    }
    laps: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, batch in contenders.items():
            started = time.process_time()
            for _ in range(BATCHES_A_ROUND[size]):
                batch()
            laps[name].append((time.process_time() - started) / BATCHES_A_ROUND[size])
    return {name: 1e6 * median(seconds[1:]) / BATCH for name, seconds in laps.items()}


def measure(rounds: int) -> Table:
    headings = "PIL", "uint8 tensors", "hsx without kernels", "hsx", "speed-up"
    result = table("size", *(f">{x}" for x in headings), title="Augmentation, µs an image")
    # The allocator reads its settings as a process starts.
    with (
        mock.patch.dict(os.environ, worker_environment(1)),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker,
    ):
        for size in BATCHES_A_ROUND:
            found = worker.submit(race, size, rounds).result()
            theirs = found["PIL"], min(found["planar"], found["interleaved"])
            times = (f"{x:,.0f}" for x in (*theirs, found["tensor_ops"], found["hsx"]))
            result.add_row(f"{size[0]}x{size[1]}", *times, f"{min(theirs) / found['hsx']:.1f}x")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    console().print(cpu_name(), measure(parser.parse_args().rounds))


if __name__ == "__main__":
    main()
