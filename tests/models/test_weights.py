from argparse import Namespace
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

from engine.base.errors import BadInput
from engine.models.catalogue import build, build_stock
from engine.models.checkpoints import read_state_dict
from engine.models.fitting import fit_to_data
from engine.models.pretrained import find_weights, normalisation_of
from engine.models.weights import load_weights
from engine.records.network import Network

SHAPE = [3, 32, 32]


@pytest.fixture(scope="module")
def imagenet_state():
    return resnet18().state_dict()


def test_every_weight_loads_except_a_classifier_for_other_classes(tmp_path, imagenet_state):
    wrapped = {"state_dict": {f"module.{name}": t for name, t in imagenet_state.items()}}
    torch.save(wrapped, tmp_path / "w.pth")
    state = build(Network(model="resnet18"), SHAPE, 7, tmp_path / "w.pth").state_dict()
    assert state["fc.weight"].shape == (7, 512)
    assert all(torch.equal(state[k], v) for k, v in imagenet_state.items() if "fc." not in k)


def test_weights_of_another_network_are_refused(tmp_path, imagenet_state):
    save_file(imagenet_state, tmp_path / "w.safetensors")
    with pytest.raises(BadInput, match=r"conv1.weight is \[64, 3, 7, 7\]"):
        build(Network(model="resnet18_cifar"), SHAPE, 10, tmp_path / "w.safetensors")


STATE = {"conv.weight": torch.ones(2), "conv.bias": torch.full((2,), 2.0)}
OTHER = {name: -tensor for name, tensor in STATE.items()}


def under(prefix, state=STATE):
    return {prefix + name: tensor for name, tensor in state.items()}


class Config(dict):
    pass


class History(list):
    pass


@pytest.mark.parametrize(
    "checkpoint",
    [
        {"net": under("module."), "acc": np.float64(0.9), "epoch": torch.tensor(3)},
        {
            "state_dict": under("model.") | {"criterion.weight": torch.ones(9)},
            "hyper_parameters": Config(lr=0.1, root=Path("data")),
            "optimizer_states": [{"state": {0: {"momentum_buffer": torch.ones(2)}}}],
        },
        under("_orig_mod.module."),
        under("module._orig_mod."),
        {"conv._orig_mod.weight": STATE["conv.weight"], "conv._orig_mod.bias": STATE["conv.bias"]},
        {"state_dict_ema": OTHER, "state_dict": STATE, "args": Namespace(lr=0.1)},
        {"generator": STATE, "history": defaultdict(list, loss=[np.ones(3)])},
        [STATE, 7],
        {"model": Config(STATE), "losses": History([1.0, 0.5]), "recent": deque([1, 2])},
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoints_load_as_people_save_them(checkpoint, zipped, tmp_path):
    torch.save(checkpoint, tmp_path / "w.ckpt", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read_state_dict(tmp_path / "w.ckpt", STATE.keys()), STATE)


def test_the_counters_of_averaging_and_profiling_are_no_weights(tmp_path):
    source, target = torch.nn.Linear(2, 3), torch.nn.Linear(2, 3)
    averaged = torch.optim.swa_utils.AveragedModel(source).state_dict()
    counts = dict.fromkeys(["module.total_ops", "module.total_params"], torch.ones(1))
    torch.save(averaged | counts, tmp_path / "w.pth")
    load_weights(target, tmp_path / "w.pth")
    assert torch.equal(target.weight, source.weight)


def test_a_newer_pickle_protocol_is_refused_in_whole_words(tmp_path):
    torch.save(STATE, tmp_path / "w.pth", pickle_protocol=4)
    with pytest.raises(BadInput, match=r"its pickle_protocol\); save the network's state_dict"):
        read_state_dict(tmp_path / "w.pth", STATE.keys())


def test_a_checkpoint_that_holds_the_network_twice_is_refused(tmp_path):
    torch.save({"student": STATE, "teacher": OTHER}, tmp_path / "w.pth")
    with pytest.raises(BadInput, match="more than once, under student and teacher"):
        read_state_dict(tmp_path / "w.pth", STATE.keys())


@pytest.mark.parametrize("name", ["vit_tiny_patch16_224", "deit_tiny_distilled_patch16_224"])
@torch.no_grad()
def test_a_transformer_loads_at_another_size_as_timm_loads_it(name, tmp_path):
    timm = pytest.importorskip("timm")
    file = tmp_path / "w.safetensors"
    save_file(timm.create_model(name).state_dict(), file)
    overlay = {"file": str(file), "custom_load": False}
    expected = timm.create_model(name, True, pretrained_cfg_overlay=overlay, img_size=32).eval()
    network = Network(model=f"timm/{name}")
    network = fit_to_data(network, SHAPE, 7)
    model, images = build(network, SHAPE, 7, file).eval(), torch.randn(2, *SHAPE)
    assert torch.equal(model.forward_features(images), expected.forward_features(images))
    assert model(images).shape == (2, 7)


@torch.no_grad()
def test_googlenet_gets_the_input_that_transform_input_would_give_it():
    model = build_stock(Network(model="torchvision/googlenet"), SHAPE, 3)
    model.transform_input, pixels = True, torch.rand(1, *SHAPE)

    def normalised(name):
        mean, std = torch.tensor(normalisation_of("pretrained", name))[..., None, None]
        return (pixels - mean) / std

    for name in ("torchvision/googlenet", "torchvision/inception_v3"):
        torch.testing.assert_close(normalised(name), model._transform_input(normalised("resnet18")))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_weights_file_cannot_run_code(zipped, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"fc.weight": Touch()}, tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(BadInput, match="not a file of plain weights"):
        build(Network(model="resnet18"), SHAPE, 10, tmp_path / "w.pth")
    assert not (tmp_path / "touched").exists()


def test_a_failed_download_names_a_place_where_the_file_is_then_found(tmp_path, monkeypatch):
    def offline(*arguments):
        raise OSError("no route to host")

    monkeypatch.setenv("HSX_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    place = tmp_path / "weights/resnet18.safetensors"
    with pytest.raises(BadInput, match=f"no route to host.*put it at {place}"):
        find_weights("pretrained", "resnet18")
    place.touch()
    assert find_weights("pretrained", "resnet18") == place
