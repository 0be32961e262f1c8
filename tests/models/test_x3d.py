import pytest
import torch
from torch import nn

from engine.base.errors import BadInput
from engine.models.catalogue import build
from engine.models.x3d import create_x3d
from engine.records.network import Network

SHAPE = [3, 4, 32, 32]


@pytest.fixture(scope="module")
def hub_model(tmp_path_factory):
    """pytorchvideo's own network with random norms, saved as its hub saves checkpoints."""
    torch.manual_seed(0)
    model = create_x3d(input_clip_length=4, input_crop_size=64, head_activation=None).eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm3d):
            nn.init.uniform_(module.weight, 0.2, 0.6)
            nn.init.normal_(module.running_mean, std=0.1)
    path = tmp_path_factory.mktemp("hub") / "X3D_XS.pyth"
    torch.save({"epoch": 300, "model_state": model.state_dict(), "cfg": "X3D: {}"}, path)
    return model, path


def test_the_clip_head_computes_what_pytorchvideo_does(hub_model):
    stock, path = hub_model
    clips = torch.randn(2, 3, 4, 64, 64)
    with torch.no_grad():
        ours = build(Network(model="x3d_xs", head="clip"), SHAPE, 400, path).eval()(clips)
        torch.testing.assert_close(ours, stock(clips))


def test_a_hub_checkpoint_fills_every_backbone_weight_for_any_clip_shape(hub_model):
    stock, path = hub_model
    network = build(Network(model="x3d_xs", head="frame"), SHAPE, 7, path).eval()
    own = network.state_dict()
    unmatched = [key for key, value in stock.state_dict().items() if not own[key].equal(value)]
    assert unmatched == ["blocks.5.proj.weight", "blocks.5.proj.bias"]
    assert network(torch.randn(1, 3, 5, 24, 24)).shape == (1, 7, 5)


def test_weights_of_another_network_are_refused(hub_model):
    with pytest.raises(BadInput, match="does not fit"):
        build(Network(model="x3d_l", head="frame"), SHAPE, 7, hub_model[1])
