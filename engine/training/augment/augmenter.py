"""All of a recipe's augmentations in their order, for images and for clips."""

from types import ModuleType

import torch
from torch import Tensor

from engine.records.config import Input
from engine.spec import Train
from engine.training.augment import editing, tensor_ops
from engine.training.augment.draws import Draws, Edit
from engine.training.augment.mixing import mixed
from engine.training.augment.preprocessor import Preprocessor
from engine.training.loader import Batch, Targets, to_device


class Augmenter:
    """`begin` runs before a training step, and `finish` within it, where a graph may capture it."""

    def __init__(
        self, data: Input, train: Train, device: torch.device, passes: ModuleType | None = None
    ) -> None:
        """`passes` is `tensor_ops` or `cpu_kernels`, by default the quicker one."""
        self._train, self._size = train, data.shape[-2:]
        self._edits = bool(train.resized_crop < 1 or train.trivial_augment or train.colour_jitter)
        self._mixes = bool(train.mixup or train.cutmix)
        self.needs_beginning = self._edits or self._mixes
        self._passes = passes or (
            _cpu_kernels() if self._edits and device.type == "cpu" else tensor_ops
        )
        self.preprocessor = Preprocessor(data, device, train.cutout, self._passes.pick)

    def draws(self, seed: int, epoch: int) -> Draws:
        return Draws(self._train, self._size, seed, epoch)

    def begin(self, pixels: Tensor, draws: Draws) -> Batch:
        """Crop and edit uint8 examples, which it may overwrite. Returns them, and any mix."""
        images = pixels.view(-1, *pixels.shape[-3:])
        count, frames = len(pixels), len(images) // len(pixels)
        if self._train.resized_crop < 1:
            images = editing.resized(images, draws.crops(count).repeat(frames, 0), self._passes)
        for edit in draws.edits(count):
            of_frames = Edit(edit.operations.repeat(frames), edit.amounts.repeat(frames))
            editing.apply(of_frames, images, self._passes)
        pixels = images.view(pixels.shape)
        return (pixels, to_device(draws.mix(), pixels.device)) if self._mixes else (pixels,)

    def finish(
        self, targets: Tensor, moves: Tensor, pixels: Tensor, mix: Tensor | None = None
    ) -> tuple[Tensor, Targets]:
        """Flip, shift, normalise, cut out and mix. `moves` come from `draw_augmentation`."""
        inputs = self.preprocessor.augmented(pixels, moves)
        return (inputs, targets) if mix is None else mixed(inputs, targets, mix)


def _cpu_kernels() -> ModuleType:
    """Only a recipe that needs them pays for loading the compiler."""
    from engine.training.augment import cpu_kernels

    return cpu_kernels
