"""Accuracy on inputs that are attacked or noisy."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

from engine.records.config import Attack

Classify = Callable[[Tensor], Tensor]
"""From pixels in [0, 255] to logits, differentiably."""


def perturb(
    classify: Classify,
    pixels: Tensor,
    targets: Tensor,
    attack: Attack,
    noise: torch.Generator,
    at_once: int,
) -> Tensor:
    """Float pixels that are still an image; an attack moves none by more than epsilon."""
    clean, epsilon = pixels.float(), attack.epsilon
    if attack.method == "noise":
        draws = torch.randn(clean.shape, generator=noise).to(clean.device)
        return (clean + epsilon * draws).clamp(0, 255)
    lowest, highest = (clean - epsilon).clamp(min=0), (clean + epsilon).clamp(max=255)
    attacked, steps, stride = clean, 1, epsilon
    if attack.method == "pgd":
        steps, stride = attack.steps, 2.5 * epsilon / attack.steps
        start = 2 * torch.rand(clean.shape, generator=noise).to(clean.device) - 1
        attacked = (clean + epsilon * start).clamp(lowest, highest)
    for _ in range(steps):
        parts = zip(attacked.split(at_once), targets.split(at_once), strict=True)
        gradient = torch.cat([_gradient(classify, *part) for part in parts])
        attacked = (attacked + stride * gradient.sign()).clamp(lowest, highest)
    return attacked


def _gradient(classify: Classify, pixels: Tensor, targets: Tensor) -> Tensor:
    pixels = pixels.detach().requires_grad_()
    loss = functional.cross_entropy(classify(pixels), targets, ignore_index=-1, reduction="sum")
    return torch.autograd.grad(loss, pixels)[0]


def robust_accuracy(
    classify: Classify, batches: Iterable[tuple[Tensor, Tensor]], attack: Attack, at_once: int
) -> float:
    """The accuracy under attack, in percent. All networks meet the same noise; -1 is ignored.

    The noise is drawn for a whole batch, and the network gets `at_once` of its inputs at a time.
    """
    noise = torch.Generator().manual_seed(0)
    right = labelled = 0
    for pixels, targets in batches:
        perturbed = perturb(classify, pixels, targets, attack, noise, at_once)
        with torch.no_grad():
            logits = torch.cat([classify(part) for part in perturbed.split(at_once)])
        right += int((logits.argmax(1) == targets).sum())
        labelled += int((targets >= 0).sum())
    return 100 * right / max(labelled, 1)
