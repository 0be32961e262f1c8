"""The training loop's loader for images."""

import warnings
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.data.images import open_splits
from engine.records.config import TrialConfig
from engine.records.predictions import Predictions
from engine.training.augment import Augmenter, draw_augmentation
from engine.training.criterion import class_weights
from engine.training.jobs import InputFiles
from engine.training.loader import Batch, Evaluation, Predict, Targets

SHARE_OF_FREE_GPU_MEMORY = 0.25


class ImageLoader:
    """Keeps the images on the device where they fit, and streams them from the cache if not."""

    def __init__(
        self, config: TrialConfig, files: InputFiles, device: torch.device, fold: int = 0
    ) -> None:
        assert config.train.batch_size
        self._partition = files.partition
        self._splits = open_splits(files.entry, files.partition, fold)
        self._train, self._seed, self._device = config.train, config.seed, device
        self._size = config.input.shape[-2:]
        self._augmenter = Augmenter(config.input, config.train, device)
        self.preprocessor = self._augmenter.preprocessor
        self._images = self._store("train")
        count, labels = len(self._splits["train"].rows), self._splits["train"].labels
        self.class_weights = class_weights(
            config.train.class_weights, labels, config.input.classes, device
        )
        self.batch_size = min(config.train.batch_size, count)
        self.steps_per_epoch = count // self.batch_size

    def training_batches(self, epoch: int) -> Iterator[Batch]:
        split = self._splits["train"]
        random = np.random.default_rng([self._seed, epoch])
        order = random.permutation(len(split.rows))[: self.steps_per_epoch * self.batch_size]
        moves = draw_augmentation(random, len(order), self._size, self._train)
        table = torch.from_numpy(np.column_stack([split.rows[order], split.labels[order], moves]))
        on_device = table.to(self._device).split(self.batch_size)
        draws = self._augmenter.draws(self._seed, epoch)
        resident = self._images.device.type == self._device.type
        for choice, on_host in zip(on_device, table.split(self.batch_size), strict=True):
            if resident and not self._augmenter.needs_beginning:
                yield (choice,)
            else:
                images = self._fetch(self._images, (choice if resident else on_host)[:, 0])
                yield choice, *self._augmenter.begin(images, draws)

    def assemble(self, *batch: Tensor) -> tuple[Tensor, Targets]:
        choice, *begun = batch
        begun = begun or [self._images.index_select(0, choice[:, 0])]
        return self._augmenter.finish(choice[:, 1], choice[:, 2:], *begun)

    def example(self) -> Tensor:
        rows = torch.from_numpy(self._splits["train"].rows[:2])
        return self.preprocessor.plain(self._fetch(self._images, rows))

    def training_sample(self, count: int, at_once: int) -> Iterator[Tensor]:
        """Inputs for up to `count` training images that the seed draws, without augmentation."""
        rows = np.random.default_rng(self._seed).permutation(self._splits["train"].rows)[:count]
        for part in torch.from_numpy(rows).split(at_once):
            yield self.preprocessor.plain(self._fetch(self._images, part))

    def batches(self, name: str, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """A split in order, as uint8 images (N, H, W, 3) and their labels, on the device."""
        split, images = self._splits[name], self._store(name)
        # Moved once, since each copy to a GPU waits for all the work before it.
        order = torch.from_numpy(split.rows).to(images.device).split(count)
        labels = torch.from_numpy(split.labels).to(self._device).split(count)
        for rows, targets in zip(order, labels, strict=True):
            yield self._fetch(images, rows), targets

    def evaluate(self, predict: Predict, at_once: int, *, test: bool = False) -> Evaluation:
        predictions, loss = {}, torch.zeros((), dtype=torch.float64, device=self._device)
        for name in ("val", "test") if test else ("val",):
            split, outputs = self._splits[name], []
            for images, targets in self.batches(name, at_once):
                logits = predict(self.preprocessor.plain(images))
                outputs.append(logits)
                if name == "val":
                    loss += functional.cross_entropy(logits, targets, reduction="sum")
            logits = torch.cat(outputs)
            predictions[name] = Predictions(
                [(split.labels, logits.argmax(1).cpu().numpy())],
                is_video=False,
                probabilities=logits.softmax(1).cpu().numpy(),
                examples=split.examples,
                groups=self._partition.groups_of(split.examples),
            )
        return Evaluation(predictions, loss.item() / len(self._splits["val"].rows))

    def _store(self, name: str) -> Tensor:
        pixels = self._splits[name].pixels
        assert isinstance(pixels, np.memmap)
        return _placed(str(pixels.filename), self._device)

    def _fetch(self, images: Tensor, rows: Tensor) -> Tensor:
        batch = images.index_select(0, rows.to(images.device))
        if batch.device.type != self._device.type:
            batch = batch.pin_memory().to(self._device, non_blocking=True)
        return batch


@lru_cache(maxsize=3)
def _placed(file: str, device: torch.device) -> Tensor:
    """A cached array, kept between a worker's trials. On the CPU all workers share one mapping."""
    with warnings.catch_warnings(action="ignore"):  # Torch warns that the mapping is read-only.
        images = torch.from_numpy(np.load(file, mmap_mode="r"))
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        if images.nbytes <= SHARE_OF_FREE_GPU_MEMORY * free:
            return images.to(device)
    return images
