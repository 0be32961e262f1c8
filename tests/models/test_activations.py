"""Activations with arguments, with parameters, and with a parameter for each channel."""

import json

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import hsx
from engine.genomes.genome import parse_genome, plan_genome, total_cost
from engine.models import catalogue
from engine.models.network import build_network
from engine.records.network import Network

ACTS = """
import torch
from torch import nn

class Scaled(nn.Module):
    def __init__(self, beta, shift=0):
        super().__init__()
        self.beta, self.shift = beta, shift

    def forward(self, x):
        return x * self.beta + self.shift

class Gain(nn.Module):
    def __init__(self, width, last=False):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width) if last else torch.ones(width, 1, 1))

    def forward(self, x):
        return x * self.gain

class FReLU(nn.Module):
    def __init__(self, c1, k=3):
        super().__init__()
        self.conv = nn.Conv2d(c1, c1, k, padding=k // 2, groups=c1, bias=False)

    def forward(self, x):
        return torch.max(x, self.conv(x))
"""
SHAPE = [3, 32, 32]


@pytest.fixture
def acts(tmp_path):
    (tmp_path / "acts.py").write_text(ACTS)
    return f"{tmp_path}/acts.py"


class Between(nn.Module):
    """A layer, a rearrangement and an activation."""

    def __init__(self, layer, rearrange=lambda x: x):
        super().__init__()
        self.layer, self.rearrange, self.act = layer, rearrange, nn.ReLU(inplace=True)

    def forward(self, x):
        return self.act(self.rearrange(self.layer(x)).clone())


def test_arguments_reach_the_activation(acts):
    x = torch.linspace(-3, 3, 12).view(2, 6)
    for name, expected in {
        "leakyrelu(0.2)": torch.maximum(x, x / 5),
        "elu(alpha=2)": torch.where(x > 0, x, 2 * (x.exp() - 1)),
        "prelu(init=0.5)": torch.maximum(x, x / 2),
        f"{acts}:Scaled(2, shift=-1)": 2 * x - 1,
        f"{acts}:Scaled(beta=channels)": 6 * x,
    }.items():
        model = nn.Sequential(nn.ReLU())
        hsx.swap_activations(model, x, name)
        assert_close(model(x), expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("", "missing .* 'beta'"), ("(bta=2)", "unexpected .* 'bta'"), ("(1,2,3)", "too many")],
)
def test_arguments_that_do_not_fit_the_users_class_are_refused(acts, arguments, cause):
    with pytest.raises(
        hsx.BadInput, match=rf"does not fit the arguments \(beta, shift\): .*{cause}"
    ):
        hsx.swap_activations(
            nn.Sequential(nn.ReLU()), torch.ones(2, 3), f"{acts}:Scaled{arguments}"
        )


def test_a_networks_own_activations_are_named_with_their_arguments():
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.acts = nn.Sequential(
                nn.LeakyReLU(0.1), nn.LeakyReLU(), nn.GELU("tanh"), nn.PReLU(), nn.PReLU(4)
            )

        def forward(self, x):
            return functional.leaky_relu_(functional.elu(self.acts(x), alpha=0.5) + 1, 0.1)

    model, x = Own(), torch.randn(2, 4)
    assert {site.name: site.activation for site in hsx.find_sites(model, x)} == {
        "acts.0": "leakyrelu(0.1)",
        "acts.1": "leakyrelu",
        "acts.2": "gelu('tanh')",
        "acts.3": "prelu",
        "acts.4": "prelu(channels)",
        "forward:elu#1": "elu(0.5)",
        "forward:leakyrelu#2": "leakyrelu(0.1)",
    }
    assert hsx.swap_activations(model, x, "leakyrelu", "acts.[01]") == ["acts.0"]


@pytest.mark.parametrize(
    ("layer", "rearrange", "dimensions", "axis"),
    [
        (nn.Linear(4, 4), lambda x: x, 2, 1),
        (nn.Conv1d(4, 4, 1), lambda x: x, 3, 1),
        (nn.Conv2d(4, 4, 1), lambda x: x + 1, 4, 1),
        (nn.Conv3d(4, 4, 1), lambda x: x, 5, 1),
        (nn.Linear(4, 4), lambda x: x, 3, 2),
        (nn.Linear(4, 4), lambda x: x, 4, 3),
        (nn.Linear(4, 8), lambda x: x.chunk(2, -1)[0], 3, 2),
        (nn.Linear(4, 4), lambda x: x.permute(0, 3, 1, 2).contiguous(), 4, 1),
        (nn.Conv2d(4, 4, 1), lambda x: functional.layer_norm(x.permute(0, 2, 3, 1), [4]), 4, 3),
        (nn.Conv2d(4, 4, 2, 2), lambda x: x.flatten(2).transpose(1, 2), 4, 2),
    ],
)
def test_each_slope_belongs_to_one_channel_even_if_all_axes_are_equally_long(
    layer, rearrange, dimensions, axis
):
    model, x = Between(layer, rearrange), torch.randn([4] * dimensions)
    hsx.swap_activations(model, x, "prelu(channels)")
    slopes = torch.tensor([0.1, 0.2, 0.3, 0.4])
    model.act.load_state_dict({"weight": slopes})
    given = rearrange(layer(x))
    parts = [functional.leaky_relu(given.select(axis, k), slopes[k].item()) for k in range(4)]
    assert_close(model(x), torch.stack(parts, axis))


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("timm/convnext_atto", [160] * 2 + [320] * 2 + [640] * 6 + [1280] * 2),
        ("torchvision/convnext_tiny", [384] * 3 + [768] * 3 + [1536] * 9 + [3072] * 3),
        ("timm/vit_tiny_patch16_224", [768] * 12),
    ],
)
def test_the_mlps_of_convnext_and_vit_get_a_slope_for_each_hidden_unit(name, widths):
    model, x = catalogue.build_stock(Network(model=name), SHAPE, 10), torch.randn(2, *SHAPE)
    hsx.swap_activations(model, x, "prelu(channels)")
    assert [x.weight.numel() for x in model.modules() if isinstance(x, nn.PReLU)] == widths


def test_a_site_whose_channels_cannot_be_told_takes_one_slope_only():
    model, x = Between(nn.Linear(4, 4), lambda x: x @ x.mT), torch.randn(2, 5, 4)
    with pytest.raises(hsx.BadInput, match=r"site act cannot be swapped: .* which axis"):
        hsx.swap_activations(model, x, "prelu(channels)")
    assert hsx.swap_activations(model, x, "prelu") == ["act"]


@pytest.mark.parametrize("side", [5, 8])
@pytest.mark.parametrize("name", ["FReLU", "Gain"])
def test_a_channels_first_activation_at_a_channels_last_site_is_refused(acts, name, side):
    model, x = Between(nn.Linear(4, 8)), torch.randn(1, side, side, 4)
    with pytest.raises(hsx.BadInput, match=rf"act .* \[1, {side}, {side}, 8\] .* on axis 3"):
        hsx.swap_activations(model, x, f"{acts}:{name}")
    assert hsx.swap_activations(model, x, f"{acts}:Gain(last=True)") == ["act"]


def resnet(activation, weights=None):
    sites = ["relu", "layer2.0.relu#1", "layer2.0.relu#2"]
    torch.manual_seed(0)
    network = Network(
        model="resnet18", swaps=dict.fromkeys(sites, activation) if activation else {}
    )
    return catalogue.build(network, SHAPE, 10, weights)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("prelu", [1, 1, 1]), ("prelu(channels)", [64, 128, 128]), ("{}:FReLU(k=1)", [64, 128, 128])],
)
def test_each_site_gets_its_own_parameters_and_the_others_start_as_in_the_baseline(
    acts, name, counts
):
    baseline, model = resnet(None).state_dict(), resnet(name.format(acts))
    assert [x.numel() for key, x in model.named_parameters() if key not in baseline] == counts
    assert_close({key: model.state_dict()[key] for key in baseline}, baseline, rtol=0, atol=0)


def test_exported_slopes_are_loaded_only_into_the_same_activation(tmp_path):
    trained, file = resnet("prelu(init=0.5)").state_dict(), tmp_path / "prelu.safetensors"
    swaps = dict.fromkeys(["relu", "layer2.0.relu#1", "layer2.0.relu#2"], "prelu")
    save_file(trained, file, {"swaps": json.dumps(swaps)})
    assert_close(resnet("prelu", file).state_dict(), trained)
    assert_close(resnet("gelu", file).state_dict(), resnet(None).state_dict())
    assert resnet("prelu(channels)", file).relu.weight.tolist() == [0.25] * 64


@pytest.mark.parametrize("activation", ["PReLU", "prelu(channels)", "tanh", "leakyrelu(0.2)"])
def test_a_genome_counts_the_parameters_of_its_activations(activation):
    blocks = [{"type": x, "activation": activation} for x in ("Conv", "Residual", "GCN", "FC")]
    genome, shape = parse_genome(blocks), (3, 8, 8)
    model = build_network(genome, shape, 10)
    counted = sum(parameter.numel() for parameter in model.parameters())
    assert total_cost(plan_genome(genome, shape, 10)).params == counted
    sites = hsx.find_sites(model, torch.zeros(1, *shape))
    assert [site.activation for site in sites] == [activation.lower()] * 5


def test_a_tanh_is_a_site_only_as_a_module_that_feeds_a_layer():
    class Tanhs(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden, self.gate, self.formula, self.output = (nn.Tanh() for _ in range(4))
            self.conv, self.a, self.b = nn.Conv2d(3, 4, 3), nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            x = self.a(functional.max_pool2d(self.hidden(self.conv(x)), 2).flatten(1))
            x = self.a(x * self.gate(x))
            x = self.b(x * (1 + self.formula(x)))
            return self.output(self.b(self.a(functional.relu(x).tanh())))

    sites = hsx.find_sites(Tanhs(), torch.zeros(1, 3, 4, 4))
    assert [site.name for site in sites] == ["hidden", "forward:relu"]
