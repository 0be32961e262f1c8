"""Swaps in networks whose calls are hard to tell apart. Each is checked against one written out."""

import copy
import io
from itertools import permutations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torchvision.models import resnet18

import hsx
from engine.models import routing

X = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))
ACTS = """
import torch
from torch import nn

class PerChannel(nn.Module):
    def forward(self, x):
        if not hasattr(self, "beta"):
            self.beta = nn.Parameter(torch.ones(x.shape[1]))
        return x * torch.sigmoid(self.beta * x)
"""


class Stack(nn.Module):
    """Four layers in a loop, with one shared activation, and a checkpoint around each pair."""

    def __init__(self, shared, reentrant):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.ModuleList(nn.Linear(6, 6) for _ in range(5))
        self.act = nn.ReLU() if shared else functional.relu
        self.reentrant = reentrant

    def forward(self, x):
        def pair(x, first):
            for layer in self.layers[first : first + 2]:
                x = self.act(layer(x))
            return x

        x = self.layers[0](x)
        for first in (1, 3):
            if self.training:
                x = checkpoint(pair, x, first, use_reentrant=self.reentrant)
            else:
                x = pair(x, first)
        return x

    def written_out(self, x, swapped):
        x = self.layers[0](x)
        for position, layer in enumerate(self.layers[1:]):
            x = (functional.gelu if position in swapped else functional.relu)(layer(x))
        return x


def gradients(model, output):
    model.zero_grad()
    output.square().sum().backward()
    return [parameter.grad.clone() for parameter in model.parameters()]


@settings(max_examples=30)
@given(st.booleans(), st.booleans(), st.sets(st.integers(0, 3), min_size=1))
def test_gradients_under_checkpointing_equal_those_without(shared, reentrant, swapped):
    model = Stack(shared, reentrant)
    expected = gradients(model, model.written_out(X, swapped))
    sites = hsx.find_sites(model, X)
    hsx.swap_activations(model, X, {sites[position].name: "gelu" for position in swapped})
    first, second = model(X), model(X)  # The backward pass need not follow its forward pass.
    assert_close(gradients(model, first), expected)
    assert_close(gradients(model, second), expected)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_that_hsx_cannot_follow_is_refused(shared, reentrant, monkeypatch):
    monkeypatch.setattr(routing, "_repeatable", lambda function, runs_now: function)
    model = Stack(shared, reentrant)
    with pytest.raises(hsx.BadInput, match=r"backward pass|CheckpointError"):
        hsx.swap_activations(model, X, "gelu", hsx.find_sites(model, X)[2].name)


@pytest.mark.parametrize("shared", [False, True])
@torch.no_grad()
def test_swaps_add_up_in_any_order_and_sites_keep_their_names(shared):
    for order in permutations([0, 2, 3]):
        model = Stack(shared, False).eval()
        names = [site.name for site in hsx.find_sites(model, X)]
        hsx.swap_activations(model, X, "mish", names[order[0]])
        for position in order:
            assert hsx.swap_activations(model, X, "gelu", names[position]) == [names[position]]
        found = [(site.name, site.activation) for site in hsx.find_sites(model, X)]
        assert found == list(zip(names, ["gelu", "relu", "gelu", "gelu"], strict=True))
        assert torch.equal(model(X), model.written_out(X, order))


@torch.no_grad()
def test_two_bands_swapped_in_turn_equal_their_group_swapped_at_once():
    images = torch.randn(2, 3, 32, 32)
    in_turn = resnet18(num_classes=3).eval()
    at_once = copy.deepcopy(in_turn)
    hsx.swap_activations(at_once, images, "hardswish", "last")
    for where in ("last/out", "last/a"):
        hsx.swap_activations(in_turn, images, "hardswish", where)
    assert torch.equal(in_turn(images), at_once(images))
    assert type(at_once.layer4[0].relu) is nn.Hardswish


@pytest.mark.parametrize("shared", [False, True])
@torch.no_grad()
def test_a_swapped_network_survives_pickling(shared):
    model, file = Stack(shared, False).eval(), io.BytesIO()
    hsx.swap_activations(model, X, "gelu", hsx.find_sites(model, X)[1].name)
    torch.save(model, file)
    file.seek(0)
    assert torch.equal(torch.load(file, weights_only=False)(X), model.written_out(X, {1}))


class ExtraCall(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.relu = nn.Linear(6, 6), nn.Linear(6, 6), nn.ReLU()

    def forward(self, x):
        if self.training:
            self.statistic = self.relu(x).mean().detach()
        return self.relu(self.b(self.relu(self.a(x))))


def test_a_call_made_only_in_training_bars_single_sites_but_not_the_whole_module():
    model = ExtraCall()
    with pytest.raises(hsx.BadInput, match=r"2 times .* but 3 times in a training pass"):
        hsx.swap_activations(model, X, "gelu", "relu#1")
    assert type(model.relu) is nn.ReLU
    hsx.swap_activations(model, X, "gelu")
    expected = functional.gelu(model.b(functional.gelu(model.a(X))))
    assert torch.equal(model.train()(X), expected)
    assert torch.equal(model.eval()(X), expected)


@pytest.mark.parametrize("dropout", [0.0, 0.5])
@pytest.mark.parametrize("shared", [False, True])
def test_calls_in_another_order_in_training_bar_single_sites_only(shared, dropout):
    class Reordered(ExtraCall):
        def forward(self, x):
            layers = (self.a, self.b) if self.training else (self.b, self.a)
            x = functional.dropout(x, dropout, self.training)
            relu = self.relu if shared else functional.relu
            return sum(relu(hidden) for hidden in [layer(x) for layer in layers])

    model = Reordered().eval()
    with pytest.raises(hsx.BadInput, match="different functions"):
        hsx.swap_activations(model, X, "gelu", hsx.find_sites(model, X)[0].name)
    hsx.swap_activations(model, X, "gelu")
    assert_close(model(X), functional.gelu(model.a(X)) + functional.gelu(model.b(X)))


def test_dropout_as_a_function_does_not_bar_single_sites():
    class Dropping(ExtraCall):
        def forward(self, x):
            x = functional.dropout(self.relu(self.a(x)), 0.5, self.training)
            return self.relu(self.b(x))

    model = Dropping().eval()
    hsx.swap_activations(model, X, "gelu", "relu#1")
    assert_close(model(X), model.b(functional.gelu(model.a(X))).relu())


def test_a_module_that_is_also_called_through_a_plain_list_is_refused():
    class Listed(ExtraCall):
        def forward(self, x):
            return self.relu(self.b(self.steps[0](self.a(x))))

    model = Listed()
    model.steps = [model.relu]
    with pytest.raises(hsx.BadInput, match="also calls it through a plain list"):
        hsx.swap_activations(model, X, "gelu")


def test_a_site_inside_an_autograd_function_is_refused_and_the_others_are_not():
    class HandWritten(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return functional.relu(x)

        @staticmethod
        def backward(context, gradient):
            return gradient * (context.saved_tensors[0] > 0)

    class Custom(ExtraCall):
        def forward(self, x):
            return self.relu(self.b(HandWritten.apply(self.a(x))))

    with pytest.raises(hsx.BadInput, match="gradients would be wrong"):
        hsx.swap_activations(Custom(), X, "gelu")
    assert hsx.swap_activations(Custom(), X, "gelu", "relu") == ["relu"]


def test_a_later_pass_with_another_number_of_calls_raises():
    class Repeats(ExtraCall):
        times = 3

        def forward(self, x):
            for _ in range(self.times):
                x = self.relu(self.a(x))
            return x

    model = Repeats()
    hsx.swap_activations(model, X, "gelu", "relu#3")
    model.times = 2
    with pytest.raises(hsx.BadInput, match="cannot be told apart"):
        model(X)


def test_a_site_whose_overwritten_input_is_read_again_is_refused():
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.branch = nn.Linear(6, 6), nn.Sequential(nn.ReLU(True), nn.Linear(6, 6))

        def forward(self, x):
            x = self.a(x)
            return self.branch(x) + x

    with pytest.raises(hsx.BadInput, match="works in place"):
        hsx.swap_activations(Residual(), X, "gelu")


def test_a_site_in_a_frozen_part_can_be_swapped():
    class Frozen(ExtraCall):
        def forward(self, x):
            with torch.no_grad():
                x = self.relu(self.a(x))
            return self.b(x)

    model = Frozen()
    hsx.swap_activations(model, X, "gelu")
    assert torch.equal(model(X), model.b(functional.gelu(model.a(X))))


@pytest.mark.parametrize("stock", [functional.relu, nn.ReLU()])
@torch.no_grad()
def test_a_transformer_layer_does_not_fall_back_to_its_fused_activation(stock):
    def layer(activation):
        torch.manual_seed(0)
        return nn.TransformerEncoderLayer(6, 2, 8, 0.0, activation, batch_first=True).eval()

    model, tokens = layer(stock), X.view(2, 2, 6)
    hsx.swap_activations(model, tokens, "mish")
    assert_close(model(tokens), layer(functional.mish)(tokens))


@pytest.mark.parametrize("shared", [False, True])
def test_parameters_made_in_the_first_call_exist_once_the_swap_is_made(shared, tmp_path):
    (tmp_path / "acts.py").write_text(ACTS)
    model = Stack(shared, False)
    hsx.swap_activations(model, X, f"{tmp_path}/acts.py:PerChannel")
    betas = [tensor for name, tensor in model.state_dict().items() if name.endswith("beta")]
    assert [beta.shape for beta in betas] == [(6,)] * 4
