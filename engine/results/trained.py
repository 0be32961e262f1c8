"""A trained network with its swaps and its preprocessing, ready for new data."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from engine.base.cache import cache_root, content_digest
from engine.base.errors import BadInput
from engine.data.image_arrays import write_images
from engine.data.image_decoding import decode_image
from engine.models import catalogue
from engine.models.user_code import refuse_later_edits
from engine.models.weights import load_weights
from engine.phases.decoders import VITERBI, Decoder
from engine.phases.probabilities import read_probabilities
from engine.records.segments import Probabilities, to_segments
from engine.results.choice import Choice
from engine.results.predictions import ImagePrediction, PredictedSegment, VideoPrediction
from engine.spec.sizes import size_of
from engine.training.augment import Preprocessor
from engine.training.jobs import PROBABILITIES
from engine.training.tf32 import without_tf32

IMAGES_IN_A_BATCH = 64


class Trained:
    """`module` is a plain `nn.Module` in evaluation mode; `classes` names its outputs."""

    def __init__(self, choice: Choice, device: str = "cpu") -> None:
        self._choice, self._device = choice, torch.device(device)
        self.classes = choice.data.classes
        self.shape = choice.data.shape
        self._size = size_of(self.shape[-2:])
        for file, digest in choice.code_digests.items():
            if not file.is_file() or content_digest([file]) != digest:
                raise BadInput(
                    f"{file} has changed or moved since run {choice.run} trained with it, and that "
                    "run holds no copy; restore the file"
                )
        with torch.random.fork_rng(devices=[]):
            network = choice.network.relocated(choice.copies)
            self.module = catalogue.build(network, self.shape, len(self.classes))
        refuse_later_edits(choice.code_digests, choice.run, choice.began)
        load_weights(self.module, choice.weights)
        self.module.to(device).eval()
        self._preprocessor = Preprocessor(choice.data, device)

    def preprocess(self, files: Sequence[str | Path]) -> Tensor:
        """Image files as one batch of input, prepared as the run prepared its test images."""
        if self._choice.spec.is_video:
            raise BadInput(f"run {self._choice.run} learnt from video, so it takes no images")
        reading = self._size, self._choice.data.pixel_range, self._choice.spec.data.fit
        return self.normalise(np.stack([decode_image(file, *reading) for file in files]))

    def normalise(self, pixels: np.ndarray) -> Tensor:
        """From uint8 RGB of the network's size, (N, H, W, 3) or (N, T, H, W, 3), to its input."""
        return self._preprocessor.plain(torch.tensor(pixels, device=self._device)).contiguous()

    def classify(self, files: Sequence[str | Path]) -> list[ImagePrediction]:
        predictions = []
        for start in range(0, len(files), IMAGES_IN_A_BATCH):
            batch = files[start : start + IMAGES_IN_A_BATCH]
            for file, row in zip(batch, self._probabilities(self.preprocess(batch)), strict=True):
                by_class = dict(zip(self.classes, row.tolist(), strict=True))
                label = self.classes[row.argmax()]
                predictions.append(ImagePrediction(str(file), label, by_class[label], by_class))
        return predictions

    def segment(self, video: str | Path, decoder: str | None = None) -> VideoPrediction:
        """Segment a video file or a folder of frames. By default, validation chose the decoder."""
        from engine.data.videos.decoding import require_space, sample
        from engine.data.videos.video_file import inspect, scaled_frames
        from engine.training.clip_layout import ClipLayout, label_video

        choice, size = self._choice, self._size
        if not (choice.fps and choice.trial.phases):
            raise BadInput(f"run {choice.run} learnt from images, so it takes no video")
        chosen = Decoder.named(decoder or choice.trial.phases.decoder)
        video_file = inspect(Path(video), choice.spec.phases.folder_fps)
        sampled = sample(video_file, choice.fps)
        require_space(len(sampled), size)
        # On disk rather than in memory, and gone afterwards: a video may be hours long.
        with tempfile.TemporaryDirectory(dir=cache_root()) as scratch:
            path = Path(scratch, "frames.npy")
            frames = scaled_frames(
                video_file, sampled, size, choice.data.pixel_range, choice.spec.data.fit
            )
            write_images(path, frames, len(sampled), size)
            probabilities = label_video(
                lambda clips: self._probabilities(self.normalise(clips)),
                np.load(path, mmap_mode="r"),
                ClipLayout.of(choice.spec.phases),
            )
        count, times = video_file.clock.frames, video_file.clock.times
        if times is None:
            times = np.arange(count + 1) / choice.fps
        segments = self._segments(probabilities, chosen, np.append(sampled, count), times)
        return VideoPrediction(str(video), chosen.name, list(segments))

    def _segments(
        self, probabilities: Probabilities, decoder: Decoder, edges: np.ndarray, times: np.ndarray
    ) -> Iterator[PredictedSegment]:
        """`edges` holds each predicted frame's number in the file, and then the file's length."""
        transitions = None
        if decoder == VITERBI:
            transitions = read_probabilities(self._choice.folder / PROBABILITIES).transitions
        for start, stop, phase in to_segments(decoder.decode(probabilities, transitions)):
            first, after = int(edges[start]), int(edges[stop])
            if after > first:  # A video slower than the run's rate has its frames repeated.
                yield PredictedSegment(
                    start_frame=first,
                    end_frame=after - 1,
                    start_seconds=round(float(times[first]), 4),
                    end_seconds=round(float(times[after]), 4),
                    phase=self.classes[phase],
                    confidence=round(float(probabilities[start:stop, phase].mean()), 4),
                )

    def _probabilities(self, inputs: Tensor) -> np.ndarray:
        with torch.inference_mode(), without_tf32(self._device):
            return self.module(inputs).softmax(dim=1).cpu().numpy()
