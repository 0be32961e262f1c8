import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from engine.spec import Train
from engine.training.optimiser import TrainingOptimiser

RATE = torch.zeros((), dtype=torch.float64)
RECIPES = [("sgd", 0.9), ("sgd", 0.0), ("adamw", 0.8), ("adam", 0.8)]


def network():
    torch.manual_seed(0)
    model = nn.ModuleList([nn.Conv2d(3, 4, 3), nn.Conv2d(3, 4, (1, 2)), nn.Conv2d(3, 4, 1)])
    model[2].requires_grad_(False)
    return model.double().to(memory_format=torch.channels_last)


def loss(model, number):
    """The second layer joins in only at every other step, and not at the first."""
    maps = torch.randn(2, 3, 5, 5, generator=torch.Generator().manual_seed(number)).double()
    return sum(layer(maps).sin().sum() for layer in model[:: 2 - number % 2])


def advance(model, optimiser, numbers):
    for number in numbers:
        RATE.fill_(0.01 * (number + 1))
        optimiser.step(loss(model, number))


@pytest.mark.parametrize(("name", "momentum"), RECIPES)
def test_steps_match_torch_optim(name, momentum):
    ours, theirs = network(), network()
    if name == "sgd":
        stock = torch.optim.SGD(theirs.parameters(), 1, momentum, 0, 0.1, nesterov=momentum > 0)
    else:
        kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
        stock = kind(theirs.parameters(), 1, (momentum, 0.999), weight_decay=0.1)

    train = Train(optimizer=name, momentum=momentum, weight_decay=0.1)
    advance(ours, TrainingOptimiser(ours, train, RATE), range(5))
    for number in range(5):
        stock.zero_grad()
        loss(theirs, number).backward()
        stock.param_groups[0]["lr"] = 0.01 * (number + 1)
        stock.step()

    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", ["sgd", "adamw"])
@pytest.mark.parametrize(("decay_activations", "slope"), [(False, 0.25), (True, 0.25 * 0.99)])
def test_an_activations_own_parameters_decay_only_on_request(name, decay_activations, slope):
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.PReLU())
    nn.init.ones_(model[0].weight)
    train = Train(optimizer=name, momentum=0, weight_decay=0.1, decay_activations=decay_activations)
    TrainingOptimiser(model, train, RATE.fill_(0.1)).step(0 * model(-torch.ones(1)))
    assert [each.item() for each in model.parameters()] == pytest.approx([0.99, slope])


@pytest.mark.parametrize(("name", "momentum"), RECIPES)
def test_saved_state_continues_bit_for_bit(name, momentum):
    train = Train(optimizer=name, momentum=momentum, weight_decay=0.1)
    model = network()
    optimiser = TrainingOptimiser(model, train, RATE)
    advance(model, optimiser, range(2))
    resumed_model = copy.deepcopy(model)
    resumed = TrainingOptimiser(resumed_model, train, RATE)
    resumed.load_state(optimiser.state)

    advance(model, optimiser, range(2, 5))
    advance(resumed_model, resumed, range(2, 5))

    assert_close(resumed_model.state_dict(), model.state_dict(), rtol=0, atol=0)


MOVES = {
    "max-norm": lambda x: torch.renorm(x, 2, 0, 0.5) if x.ndim > 1 else x,
    "copy": torch.clone,
    "other layout": lambda x: x.contiguous(),
    "other strides": lambda x: x.transpose(0, 1) if x.shape == (3, 3, 2, 2) else x,
}


@pytest.mark.parametrize("name", ["sgd", "adamw"])
@pytest.mark.parametrize("move", MOVES)
def test_a_parameter_that_gets_new_storage_trains_as_with_torch_optim(name, move):
    ours = nn.Conv2d(3, 3, 2).double().to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours)
    if name == "sgd":
        stock = torch.optim.SGD(theirs.parameters(), 0.01, 0.9, 0, 0.1, nesterov=True)
    else:
        kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
        stock = kind(theirs.parameters(), 0.01, weight_decay=0.1)
    train = Train(optimizer=name, momentum=0.9, weight_decay=0.1)
    optimiser = TrainingOptimiser(ours, train, RATE.fill_(0.01))

    for number, maps in enumerate(torch.randn(5, 2, 3, 4, 4).double()):
        for parameter in (*ours.parameters(), *theirs.parameters()) if number % 2 else ():
            parameter.data = MOVES[move](parameter.data)
        optimiser.step(ours(maps).sin().sum())
        stock.zero_grad()
        theirs(maps).sin().sum().backward()
        stock.step()

    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-10, atol=1e-10)
