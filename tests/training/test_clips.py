import numpy as np
import pytest
import torch

from engine.data.sources import prepare
from engine.data.videos.prepared import open_videos
from engine.experiments.inputs import RunInputs
from engine.phases.probabilities import read_probabilities
from engine.records.config import Setup
from engine.records.metrics import score
from engine.records.network import Network
from engine.spec import Spec
from engine.training.clips import ClipLoader
from engine.training.jobs import PROBABILITIES, InputFiles
from engine.training.video_scores import VideoFold


@pytest.fixture
def make_loader(tmp_path, monkeypatch):
    """A loader of needle, with each frame replaced by a fixed pattern plus its phase."""
    monkeypatch.setenv("HSX_CACHE", str(tmp_path / "cache"))
    pattern = np.random.default_rng(0).integers(0, 200, (8, 8, 3), dtype=np.uint8)
    pattern[..., 0] = 0

    def make(head="frame", seed=0, **train):
        spec = Spec.model_validate(
            {
                "data": {"source": "needle", "size": 8},
                "train": {"batch_size": 4, "crop": 2, "flip": True} | train,
                "phases": {"head": head, "fps": 1, "clip_length": 4, "windows": [1, 4]},
            }
        )
        data = prepare(spec, lambda *_: None)
        for video in open_videos(data.entry).videos:
            np.save(video.path, pattern + video.labels.astype(np.uint8)[:, None, None, None])
        setup = Setup(network=Network(model="x3d_xs"), train=spec.train)
        files = InputFiles(data.entry, data.partition)
        config = RunInputs(data.info, files).config(spec, setup, seed=seed)
        return ClipLoader(VideoFold(config, files, tmp_path), torch.device("cpu"))

    return make


def phases_shown(inputs):
    return ((inputs[:, 0, :, 0, 0] * 0.225 + 0.45) * 255).round().long()


@pytest.mark.parametrize("head", ["frame", "clip"])
def test_targets_are_the_phases_of_the_frames_in_the_clip(make_loader, head):
    loader = make_loader(head)
    for batch in loader.training_batches(0):
        inputs, targets = loader.assemble(*batch)
        shown = phases_shown(inputs)
        assert targets.equal(shown if head == "frame" else shown[:, 2])


def test_augmentation_differs_between_clips_but_not_within_one(make_loader):
    loader = make_loader()
    inputs, _ = loader.assemble(*next(loader.training_batches(0)))
    patterns = inputs[:, 1] - inputs[:, 0]
    torch.testing.assert_close(patterns, patterns[:, :1].expand_as(patterns))
    assert (patterns - patterns[:1]).abs().max() > 0.5


def test_clips_depend_on_the_seed_and_the_epoch_alone(make_loader):
    def targets(seed, epoch):
        return torch.cat(
            [batch[1] for batch in make_loader(seed=seed).training_batches(epoch)]
        ).tolist()

    assert targets(0, 1) == targets(0, 1)
    assert targets(0, 1) not in (targets(1, 1), targets(0, 2))


def test_test_videos_appear_only_at_the_end(make_loader, tmp_path):
    def oracle(inputs):
        return 20.0 * torch.nn.functional.one_hot(phases_shown(inputs), 10).movedim(-1, 1)

    loader = make_loader()
    during = loader.evaluate(oracle, 4)
    assert (score(during.predictions["val"])["accuracy"], during.phases.test_sweep) == (100, {})
    assert not read_probabilities(tmp_path / PROBABILITIES).of_split("test")

    final = loader.evaluate(oracle, 4, test=True)
    assert (score(final.predictions["test"])["accuracy"], final.phases.decoder) == (100, "raw")
    assert final.phases.test_sweep["causal_w4"] < 100
    assert len(during.phases.timelines) == 5 and len(final.phases.timelines) == 5 + 7
    assert len(read_probabilities(tmp_path / PROBABILITIES).of_split("test")) == 7


def test_frames_of_each_phase_weigh_alike_and_mix_with_their_labels(make_loader):
    loader = make_loader(class_weights="balanced", mixup=1.0)
    frames = np.concatenate([video.labels for video in loader._videos])
    totals = loader.class_weights.numpy() * np.bincount(frames, minlength=10)
    assert totals[totals > 0] == pytest.approx(totals.max())

    inputs, (own, other, share) = loader.assemble(*next(loader.training_batches(0)))
    shown = (inputs[:, 0, :, 0, 0] * 0.225 + 0.45) * 255
    torch.testing.assert_close(shown, share * own + (1 - share) * other, atol=1e-3, rtol=0)
