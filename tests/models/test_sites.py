import copy
from collections import Counter

import pytest
import torch
from torch import nn
from torch.nn import functional

from engine.base.errors import BadInput
from engine.genomes.activations import ACTIVATIONS
from engine.models.activations import build_activation
from engine.models.catalogue import build_stock
from engine.models.proof import idle_sites
from engine.models.site_naming import find_sites
from engine.models.sites import select
from engine.models.swap import swap_sites
from engine.records.network import Network

IMAGES = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def stock(name, size=32):
    torch.manual_seed(0)
    return build_stock(Network(model=name), [3, size, size], 10).eval()


@pytest.fixture(scope="module")
def resnet():
    return stock("resnet18")


def resnet_by_hand(model, x, swapped):
    """ResNet18's forward pass written out, with Hard-Swish at the `swapped`-th activation call."""
    calls = iter(range(17))

    def activate(x):
        return functional.hardswish(x) if next(calls) == swapped else functional.relu(x)

    x = model.maxpool(activate(model.bn1(model.conv1(x))))
    for block in [*model.layer1, *model.layer2, *model.layer3, *model.layer4]:
        branch = block.bn2(block.conv2(activate(block.bn1(block.conv1(x)))))
        x = activate(branch + (block.downsample(x) if block.downsample else x))
    return model.fc(model.avgpool(x).flatten(1))


def test_resnet18_has_17_sites_in_the_papers_groups(resnet):
    sites = find_sites(resnet, IMAGES)
    assert Counter(s.group for s in sites) == {"initial": 1, "first": 4, "middle": 8, "last": 4}
    assert Counter(s.band for s in sites) == {"stem": 1, "a": 8, "out": 8}
    assert find_sites(stock("resnet18_cifar"), IMAGES) == sites


@pytest.mark.parametrize("position", range(17))
@torch.no_grad()
def test_each_site_swaps_alone_and_leaves_the_weights_as_they_were(resnet, position):
    model = copy.deepcopy(resnet)
    swap_sites(model, {find_sites(model, IMAGES)[position].name: "hardswish"}, IMAGES)
    for _ in range(2):
        assert torch.equal(model(IMAGES), resnet_by_hand(resnet, IMAGES, position))
    assert not torch.equal(model(IMAGES), resnet(IMAGES))
    torch.testing.assert_close(model.state_dict(), resnet.state_dict(), rtol=0, atol=0)


def test_selectors_take_groups_stages_paths_globs_and_bands(resnet):
    sites = find_sites(resnet, IMAGES)

    def names(selector):
        return [site.name for site in select(sites, selector, {"ends": ["relu", "layer4.1"]})]

    assert names("stage3/out") == ["layer3.0.relu#2", "layer3.1.relu#2"]
    assert names("layer[12].0.*#1") == ["layer1.0.relu#1", "layer2.0.relu#1"]
    assert names("layer4") == names("last")
    assert names("ends") == ["relu", "layer4.1.relu#1", "layer4.1.relu#2"]
    assert names("middle/b") == []
    with pytest.raises(BadInput, match="matches no site"):
        names("layer9")


@pytest.mark.parametrize(
    ("name", "formula"),
    {
        "relu": lambda x: x.clamp(min=0),
        "relu6": lambda x: x.clamp(0, 6),
        "sigmoid": lambda x: 1 / (1 + (-x).exp()),
        "hardsigmoid": lambda x: (x + 3).clamp(0, 6) / 6,
        "swish": lambda x: x / (1 + (-x).exp()),
        "hardswish": lambda x: x * (x + 3).clamp(0, 6) / 6,
        "gelu": lambda x: x * (1 + (x / 2**0.5).erf()) / 2,
        "mish": lambda x: x * x.exp().log1p().tanh(),
        "leakyrelu": lambda x: torch.maximum(x, x / 100),
        "elu": lambda x: torch.where(x > 0, x, x.exp() - 1),
        "prelu": lambda x: torch.maximum(x, x / 4),
        "tanh": lambda x: (x.exp() - (-x).exp()) / (x.exp() + (-x).exp()),
    }.items(),
    ids=ACTIVATIONS,
)
def test_each_activation_computes_its_definition(name, formula):
    x = torch.linspace(-8, 8, 101)
    torch.testing.assert_close(build_activation(name)(x), formula(x))


def activation_nodes(output):
    """Activation calls as autograd saw them: a count that owes nothing to the tracer."""
    kinds = ("Relu", "Hardswish", "Silu", "Gelu", "Mish", "Hardtanh")
    seen, todo = set(), [output.grad_fn]
    while todo:
        node = todo.pop()
        if node is not None and node not in seen:
            seen.add(node)
            todo += [parent for parent, _ in node.next_functions]
    return Counter(kind for node in seen for kind in kinds if node.name().startswith(kind))


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("torchvision/resnet50", 4),
        ("torchvision/mobilenet_v3_small", 4),
        ("torchvision/efficientnet_b0", 7),
        ("torchvision/densenet121", 4),
        ("timm/convnext_atto", 4),
        ("timm/efficientnet_b0", 7),
        ("timm/vit_tiny_patch16_224", 4),
    ],
)
def test_library_models_have_one_site_for_each_activation_that_autograd_sees(name, stages):
    model, images = stock(name, 64), torch.randn(1, 3, 64, 64)
    sites = find_sites(model, images)
    assert len(sites) == activation_nodes(model(images)).total()
    assert {site.stage for site in sites} - {None} == set(range(1, stages + 1))
    swap_sites(model, {site.name: "mish" for site in sites}, images)
    assert activation_nodes(model(images)) == {"Mish": len(sites)}


class Mixed(nn.Module):
    """Functional calls, a module shared under two names, and a sigmoid gate."""

    def __init__(self):
        super().__init__()
        self.act = nn.ELU()
        self.inner = nn.Sequential(nn.Linear(4, 4), self.act)
        self.gate = nn.Sigmoid()

    def forward(self, x):
        x = self.inner(functional.relu(x) - 1)
        x = self.act(x * self.gate(x).view(x.shape))
        return (x - 0.1).relu()


@pytest.mark.parametrize("position", range(4))
def test_functional_calls_and_shared_modules_swap_alone_and_gates_are_no_sites(position):
    model, x = Mixed(), torch.randn(8, 4)
    names = [site.name for site in find_sites(model, x)]
    assert names == ["forward:relu#1", "act#1", "act#2", "forward:relu#2"]
    f = [functional.relu, functional.elu, functional.elu, functional.relu]
    f[position] = functional.gelu
    hidden = f[1](model.inner[0](f[0](x) - 1))
    expected = f[3](f[2](hidden * hidden.sigmoid()) - 0.1)
    swap_sites(model, {names[position]: "gelu"}, x)
    with pytest.raises(RuntimeError):
        model(torch.randn(8, 5))  # A pass that is cut short must not shift the later ones.
    assert torch.equal(model(x), expected)
    assert torch.equal(copy.deepcopy(model)(x), expected)


def test_a_sigmoid_that_feeds_a_layer_is_a_site():
    model = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.Linear(4, 2), nn.Sigmoid())
    assert [site.name for site in find_sites(model, torch.zeros(1, 4))] == ["1"]


def test_a_site_whose_result_is_dropped_is_found_out():
    class InPlace(nn.Module):
        def forward(self, x):
            x = functional.relu(x + 1)
            functional.relu(x, inplace=True)
            return x

    model, x = InPlace(), torch.zeros(1, 4)
    placed = swap_sites(model, {site.name: "gelu" for site in find_sites(model, x)}, x)
    assert idle_sites(model, placed, x) == ["forward:relu#2"]
