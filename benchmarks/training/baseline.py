"""What the two baseline scripts share: their input, their networks and their recipe."""

import pickle
import sys
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

from engine.models import catalogue
from engine.spec import Train
from engine.training.jobs import TrialJob


def read_jobs() -> list[TrialJob]:
    """The trials that hsx would run. Their images are decoded already."""
    return pickle.loads(Path(sys.argv[1]).read_bytes())


def stock_network(job: TrialJob) -> nn.Module:
    """With the job's activations and starting weights, and no rewrites."""
    torch.manual_seed(job.config.seed)
    network, given = job.config.network, job.config.input
    return catalogue.build(
        network, given.shape, given.classes, job.files.weights.get(network.model)
    )


def stock_optimiser(model: nn.Module, train: Train, fused: bool | None) -> torch.optim.Optimizer:
    common = {"lr": train.lr, "weight_decay": train.weight_decay, "fused": fused}
    if train.optimizer == "adamw":
        return torch.optim.AdamW(model.parameters(), betas=(train.momentum, 0.999), **common)
    nesterov = train.momentum > 0
    return torch.optim.SGD(model.parameters(), momentum=train.momentum, nesterov=nesterov, **common)


@torch.no_grad()
def accuracy(model: nn.Module, batches: Iterable[tuple[Tensor, Tensor]]) -> float:
    model.eval()
    hits = [model(images).argmax(1) == targets for images, targets in batches]
    return 100 * torch.cat(hits).float().mean().item()
