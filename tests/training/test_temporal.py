import numpy as np
import pytest
import torch
from torch import nn

from engine.base.errors import BadInput
from engine.models import catalogue
from engine.models.backbones import fit_backbone
from engine.models.taps import Taps
from engine.models.tcn import TemporalNetwork
from engine.models.temporal_fitting import fit_temporal
from engine.records.network import Backbone, Network
from engine.spec import Spec, Train
from engine.spec.recipe import with_defaults
from engine.training.features import FeatureExtractor
from engine.training.sequences import label_sequence

NETS = """
import torch
from torch import nn

def eye():
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.ReLU(), nn.Conv2d(4, 6, 3, 2), nn.ReLU())

class Clips(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.body, self.head = nn.Conv3d(3, 4, 3, padding=1), nn.Conv1d(4, num_classes, 1)
    def forward(self, x):
        return self.head(self.body(x).relu().mean((3, 4)))

class Masked(nn.Module):
    def __init__(self, dim, num_classes, width=8):
        super().__init__()
        self.first = nn.Sequential(nn.Conv1d(dim, width, 3, padding=1), nn.ReLU(),
                                   nn.Conv1d(width, num_classes, 1))
        self.second = nn.Conv1d(num_classes, num_classes, 1)
    def forward(self, x, mask):
        first = self.first(x) * mask[:, :1]
        return [first, self.second(first.softmax(1))]

def pointwise(in_channels, num_classes):
    return nn.Conv1d(in_channels, num_classes, 1)

def pooled(in_channels, num_classes):
    return nn.Sequential(pointwise(in_channels, num_classes), nn.MaxPool1d(2))

def probabilities(in_channels, num_classes):
    return nn.Sequential(pointwise(in_channels, num_classes), nn.Softmax(1))

def needy(in_channels, num_classes, depth):
    pass
"""
STATISTICS = [0.5] * 3, [0.25] * 3


@pytest.fixture(scope="module")
def nets(tmp_path_factory):
    path = tmp_path_factory.mktemp("temporal") / "sequence_nets.py"
    path.write_text(NETS)
    return path


def extractor(nets, name, shape, causal=False):
    own = Network(model=f"{nets}:{name}", normalisation=STATISTICS)
    backbone, width = fit_backbone(Backbone(network=own, weights="none", classes=2, shape=shape))
    network = Network(model="tcn", features=width, backbone=backbone, causal=causal)
    return FeatureExtractor(network, None, {}, torch.device("cpu"), "fp32")


def features_of(extractor, frames, path):
    extractor.write(lambda: frames, path)
    return np.load(path)


def video(frames=12, side=16):
    return np.random.default_rng(0).integers(0, 256, (frames, side, side, 3), dtype=np.uint8)


@pytest.mark.parametrize(("name", "shape"), [("eye", [3, 16, 16]), ("Clips", [3, 4, 8, 8])])
def test_online_no_later_frame_moves_an_earlier_output(nets, tmp_path, name, shape):
    reader, frames = extractor(nets, name, shape, causal=True), video()
    changed = np.concatenate([frames[:7], 255 - frames[7:]])
    both = [features_of(reader, each, tmp_path / "f.npy") for each in (frames, changed)]
    size = {"stages": 2, "layers": 3, "width": 8, "dropout": 0.5}
    for causal in (True, False):
        network = TemporalNetwork(both[0].shape[1], 3, **size, causal=causal).eval()
        before, after = (network(torch.tensor(each).T[None]) for each in both)
        assert torch.equal(before[..., :7], after[..., :7]) == causal
        assert not torch.equal(before[..., 7], after[..., 7])


def test_features_do_not_depend_on_how_many_frames_go_at_once(nets, tmp_path, monkeypatch):
    reader = extractor(nets, "eye", [3, 16, 16])
    whole = features_of(reader, video(), tmp_path / "f.npy")
    monkeypatch.setattr("engine.training.features.PIXELS_AT_ONCE", {"cpu": 5 * 16 * 16})
    np.testing.assert_allclose(features_of(reader, video(), tmp_path / "f.npy"), whole, atol=1e-5)


def test_motion_is_seen_although_the_means_of_the_maps_stay():
    model = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.Flatten(), nn.Linear(25, 2))
    nn.init.ones_(model[0].weight)
    frames = torch.zeros(3, 1, 5, 5)
    frames[:2, 0, 0, 0] = frames[2, 0, 0, 1] = 1
    by_channel, by_place, _ = Taps(model, frames)(frames).split([1, 25, 25], dim=1)
    assert by_channel.square().flatten().tolist() == pytest.approx([0, 0, 2 / 25])
    assert by_place[2].nonzero().flatten().tolist() == [0, 1]


def test_a_network_that_is_called_like_ms_tcn_trains_as_it_is(nets):
    network = fit_temporal(Network(model=f"{nets}:Masked", features=5), classes=3)
    model, inputs = catalogue.build(network, [5, 256], 3), torch.randn(1, 5, 20)
    assert model.train()(inputs).shape == (2, 1, 3, 20)
    assert torch.equal(model.eval()(inputs), model.train()(inputs)[-1])


@pytest.mark.parametrize(
    ("name", "causal", "cause"),
    [
        ("Masked", True, "reads later frames"),
        ("pooled", False, r"returns \[1, 3, 128\]"),
        ("probabilities", False, "returns probabilities"),
        ("needy", False, "needs a value for depth"),
    ],
)
def test_an_unfit_temporal_network_is_refused_with_its_cause(nets, name, causal, cause):
    assert fit_temporal(Network(model=f"{nets}:pointwise", features=5, causal=causal), 3).adaptation
    with pytest.raises(BadInput, match=cause):
        fit_temporal(Network(model=f"{nets}:{name}", features=5, causal=causal), classes=3)


@pytest.mark.parametrize("frames", [1, 2, 60])
def test_passes_at_other_speeds_are_laid_back_on_the_videos_own_frames(frames):
    labels, lengths = np.arange(frames) // 20, []

    def predict(inputs):
        lengths.append(inputs.shape[2])
        return 20 * inputs

    found = label_sequence(predict, torch.eye(3)[labels].T[None], 1.5)
    assert lengths == [frames, round(frames / 1.5), round(frames * 1.5)]
    assert found.argmax(axis=1).tolist() == labels.tolist()
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-5)


def test_online_a_video_is_labelled_in_one_pass():
    spec = Spec.model_validate({"phases": {"online": True}})
    assert with_defaults(spec, temporal=True).train.test_stretch == 1


def test_each_kind_of_network_gets_its_own_defaults_and_keeps_what_is_given():
    spec = Spec(data={"size": 32}, train=Train(crop=3, time_stretch=2, lr=0.02))
    temporal, other = (with_defaults(spec, temporal=x).train for x in (True, False))
    assert (temporal.optimizer, temporal.batch_size, temporal.crop) == ("adamw", 1, 0)
    assert (temporal.time_stretch, temporal.lr) == (2, 0.02)
    assert (other.optimizer, other.mixup, other.crop, other.time_stretch) == ("sgd", 0, 3, None)
