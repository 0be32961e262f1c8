import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

from engine.errors import BadInput
from engine.models.catalogue import build
from engine.models.pretrained import find_weights
from engine.spec import Model
from engine.store.records import Network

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


def test_a_weights_file_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"fc.weight": Touch()}, tmp_path / "w.pth")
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
        find_weights(Model(weights="pretrained"), "resnet18")
    place.touch()
    assert find_weights(Model(weights="pretrained"), "resnet18").file == place
