"""A trained network with its swaps and its preprocessing, ready for new data."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from engine.base.cache import content_digest
from engine.base.errors import BadInput
from engine.data.image_decoding import decode_image
from engine.models import catalogue
from engine.models.pretrained import find_weights
from engine.models.user_code import refuse_later_edits
from engine.models.weights import load_weights
from engine.phases.decoders import VITERBI, Decoder
from engine.phases.probabilities import read_probabilities
from engine.records.segments import Probabilities, to_segments
from engine.results.choice import Choice
from engine.results.predictions import ImagePrediction, PredictedSegment, VideoPrediction
from engine.spec.paths import relocated
from engine.spec.sizes import size_of
from engine.training.augment import Preprocessor
from engine.training.jobs import PROBABILITIES
from engine.training.sequences import label_sequence, standardised
from engine.training.tf32 import without_tf32

if TYPE_CHECKING:
    from engine.results.new_videos import NewVideo
    from engine.training.features import FeatureExtractor

IMAGES_IN_A_BATCH = 64


class Trained:
    """`module` is a plain `nn.Module` in evaluation mode; `classes` names its outputs."""

    def __init__(self, choice: Choice, device: str = "cpu") -> None:
        self._choice, self._device = choice, torch.device(device)
        self.classes = choice.data.classes
        self.shape = choice.data.shape
        is_temporal = bool(choice.network.features)
        self._size = (is_temporal and choice.spec.data.size) or size_of(self.shape[-2:])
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
        """From uint8 RGB of the network's size, (N, H, W, 3) or (N, T, H, W, 3), to its input.

        A temporal network takes one video's features in their place, (T, D).
        """
        if self._choice.network.features:
            statistics = self._choice.data.mean, self._choice.data.std
            return standardised(pixels, statistics, self._device)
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
        from engine.results.new_videos import NewVideo
        from engine.training.clip_layout import ClipLayout, label_video

        choice = self._choice
        if not (choice.fps and choice.trial.phases):
            raise BadInput(f"run {choice.run} learnt from images, so it takes no video")
        chosen = Decoder.named(decoder or choice.trial.phases.decoder)
        new = NewVideo(choice, Path(video))
        if choice.network.features:
            assert choice.trial.config
            inputs, recipe = self.normalise(self._features_of(new)), choice.trial.config.train
            probabilities = label_sequence(self._logits, inputs, recipe.test_stretch)
        else:
            with new.decoded(self._size) as (frames, _):
                probabilities = label_video(
                    lambda clips: self._probabilities(self.normalise(clips)),
                    frames(),
                    ClipLayout.of(choice.spec.phases),
                )
        segments = self._segments(probabilities, chosen, *new.edges_and_times())
        return VideoPrediction(str(video), chosen.name, list(segments))

    def features(self, video: str | Path) -> np.ndarray:
        """What a temporal network reads of a video or a file of features: (frames, features)."""
        from engine.results.new_videos import NewVideo

        if not self._choice.network.features:
            raise BadInput(f"run {self._choice.run} trained no temporal network")
        return self._features_of(NewVideo(self._choice, Path(video)))

    def _features_of(self, new: "NewVideo") -> np.ndarray:
        if new.features is not None:
            return new.features
        with new.decoded(self._size) as (frames, scratch):
            self._extractor.write(frames, scratch / "features.npy")
            return np.load(scratch / "features.npy")

    @cached_property
    def _extractor(self) -> "FeatureExtractor":
        from engine.training.features import FeatureExtractor
        from engine.training.step import choose_precision

        choice, config = self._choice, self._choice.trial.config
        backbone = choice.network.backbone
        assert config and backbone
        weights = find_weights(relocated(backbone.weights, choice.copies), backbone.network.model)
        if weights and content_digest([weights]) != config.digests["backbone"]:
            raise BadInput(
                f"{weights} is not the backbone that run {choice.run} trained on; restore that file"
            )
        precision = choose_precision(config.train, self._device)
        return FeatureExtractor(choice.network, weights, choice.copies, self._device, precision)

    def _segments(
        self,
        probabilities: Probabilities,
        decoder: Decoder,
        edges: np.ndarray,
        times: np.ndarray | None,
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
                    start_seconds=None if times is None else round(float(times[first]), 4),
                    end_seconds=None if times is None else round(float(times[after]), 4),
                    phase=self.classes[phase],
                    confidence=round(float(probabilities[start:stop, phase].mean()), 4),
                )

    def _probabilities(self, inputs: Tensor) -> np.ndarray:
        return self._logits(inputs).softmax(dim=1).cpu().numpy()

    def _logits(self, inputs: Tensor) -> Tensor:
        with torch.inference_mode(), without_tf32(self._device):
            return self.module(inputs)
