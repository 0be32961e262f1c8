"""Gates swap only where they are named."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import SqueezeExcitation

import hsx

X = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0))


class Gated(nn.Module):
    def __init__(self, gate=torch.sigmoid, module=nn.Hardsigmoid, act=functional.relu):
        super().__init__()
        self.gate, self.act = gate, act
        self.first, self.second = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1)
        self.se = SqueezeExcitation(4, 2, scale_activation=module)

    def forward(self, x):
        x = self.act(self.first(x))
        x = self.se(x * self.gate(self.second(x)))
        return x.mean((2, 3)).sigmoid() + 1


def test_gates_are_listed_only_on_request_and_change_no_other_site():
    usual, every = hsx.find_sites(Gated(), X), hsx.find_sites(Gated(), X, gates=True)
    assert [site for site in every if site.band != "gate"] == usual
    gates = {site.name: site.activation for site in every if site.band == "gate"}
    assert gates == {"forward:sigmoid#1": "sigmoid", "se.scale_activation": "hardsigmoid"}


@pytest.mark.parametrize(
    ("swaps", "written_out"),
    [
        ([("hardsigmoid", "all/gate")], {"gate": functional.hardsigmoid}),
        ([("sigmoid", "*.scale_activation")], {"module": nn.Sigmoid}),
        (
            [("tanh", "all/gate"), ("gelu", "forward")],
            {"gate": torch.tanh, "module": nn.Tanh, "act": functional.gelu},
        ),
    ],
)
def test_a_swapped_gate_computes_what_the_rewritten_network_does(swaps, written_out):
    model, expected = Gated(), Gated(**written_out)
    expected.load_state_dict(model.state_dict())
    before = copy.deepcopy(model)
    for activation, where in swaps:
        hsx.swap_activations(model, X, activation, where)
    assert torch.equal(model(X), expected(X))
    assert not torch.equal(model(X), before(X))
    assert len(hsx.find_sites(model, X)) == len(hsx.find_sites(before, X))


@pytest.mark.parametrize("where", ["all", "se", "*"])
def test_a_group_or_a_wider_glob_leaves_gates_alone(where):
    swapped = hsx.swap_activations(Gated(), X, "gelu", where)
    assert swapped and set(swapped) <= {"forward:relu", "se.activation"}
