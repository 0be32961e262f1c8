import pytest
import torch
from torch import nn

from engine.records.config import Attack
from engine.training.footprint import multiply_adds, peak_memory
from engine.training.robustness import perturb, robust_accuracy


def test_peak_memory_is_the_weights_the_input_and_the_two_largest_live_maps():
    widths = [(1, 10), (10, 20), (20, 1), (1, 15)]
    model = nn.Sequential(*(nn.Conv2d(*pair, 1, bias=False) for pair in widths))
    weights = 10 + 200 + 20 + 15
    assert peak_memory(model, torch.zeros(1, 1, 8, 8)) == 4 * (weights + 64 * (1 + 10 + 20))


def test_a_convolution_costs_one_multiply_add_per_weight_and_pixel():
    assert multiply_adds(nn.Conv2d(3, 4, 3, padding=1), torch.zeros(1, 3, 5, 5)) == 108 * 25


def brighter_than_100(pixels):
    margin = (pixels.mean((1, 2, 3)) - 100) / 10
    return torch.stack([-margin, margin], dim=1)


@pytest.mark.parametrize("attack", ["fgsm", "pgd"])
def test_an_attack_flips_exactly_the_images_within_epsilon_of_a_linear_boundary(attack):
    pixels = torch.tensor([90, 97, 103, 105, 255]).view(5, 1, 1, 1).expand(5, 2, 2, 3).byte()
    targets = torch.tensor([0, 0, 1, 1, -1])
    settings = Attack(method=attack, epsilon=4, steps=10)
    assert robust_accuracy(brighter_than_100, [(pixels, targets)], settings, 2) == 50


@pytest.mark.parametrize("attack", ["fgsm", "pgd", "noise"])
def test_a_perturbed_image_is_still_an_image_and_epsilon_is_in_pixel_levels(attack):
    pixels = torch.tensor([0, 128, 255]).view(3, 1, 1, 1).expand(3, 30, 30, 3).byte()
    settings, targets = Attack(method=attack, epsilon=8, steps=10), torch.tensor([1, 1, 0])
    moved, one_by_one = (
        perturb(brighter_than_100, pixels, targets, settings, torch.Generator().manual_seed(0), n)
        for n in (3, 1)
    )
    assert torch.equal(moved, one_by_one)
    assert moved.min() == 0 and moved.max() == 255
    assert (moved[1] - 128).square().mean().sqrt() == pytest.approx(8, rel=0.05)
