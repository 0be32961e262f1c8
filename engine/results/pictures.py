"""A run's images, to look at: from their files, or from the cache for a built-in set."""

from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from engine.base.cache import silent
from engine.base.child import in_child
from engine.base.errors import BadInput
from engine.data.builtin_images import BUILTIN
from engine.data.image_decoding import as_8_bit, read_image
from engine.data.image_partition import by_given_split
from engine.records.run import Run
from engine.results.answers import Answer
from engine.spec import Spec


class Pictures:
    def __init__(self, run: Run) -> None:
        self._run = run

    def read(self, answer: Answer, longest_side: int) -> Image.Image:
        """Return the whole image as RGB, reduced to fit `longest_side`, or raise `BadInput`."""
        assert self._run.data
        if answer.file is None:
            image = self._built_in(answer.example)
        elif Path(answer.file).is_file():
            image = as_8_bit(read_image(answer.file, longest_side), self._run.data.pixel_range)
        else:
            raise BadInput("the file has moved or is gone")
        image.thumbnail((longest_side, longest_side))
        return image.convert("RGB")

    def _built_in(self, example: int) -> Image.Image:
        if isinstance(self._arrays, str):
            raise BadInput(self._arrays)
        for pixels in self._arrays:
            if example < len(pixels):
                return Image.fromarray(np.array(pixels[example]).squeeze())
            example -= len(pixels)
        raise BadInput(f"{self._run.spec.data.source} has no such image")

    @cached_property
    def _arrays(self) -> list[np.ndarray] | str:
        """A built-in set's pixels, or why there are none, so that a download fails only once."""
        if self._run.spec.data.source not in BUILTIN:
            return "the run has lost its list of files"
        try:
            entry = _cache_entry(self._run.spec)
        except BadInput as error:
            return str(error)
        splits = by_given_split(entry, "labels")
        return [np.load(entry / f"{split}.npy", mmap_mode="r") for split in splits]


@in_child
def _cache_entry(spec: Spec) -> Path:
    """It runs in a child, since filling an emptied cache with CIFAR imports torch."""
    from engine.data.sources import prepare

    return prepare(spec, silent).entry
