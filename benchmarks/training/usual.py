"""The script that most people write: DataLoader, torchvision transforms, fp32, trial after trial.

python -m benchmarks.training.usual JOBS DEVICE
"""

import copy
import json
import sys

import numpy as np
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.training.baseline import accuracy, read_jobs, stock_network, stock_optimiser
from engine.data.images import ImageSplit, open_splits
from engine.spec.recipe import learning_rate
from engine.training.jobs import TrialJob


class Images(Dataset):
    """Arrays in memory that pass through PIL, as in `torchvision.datasets.CIFAR10`."""

    def __init__(self, split: ImageSplit, steps: list) -> None:
        self.pixels, self.labels = np.array(split.pixels[split.rows]), split.labels
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index])), int(self.labels[index])


def loaders(job: TrialJob, device: str) -> dict[str, DataLoader]:
    data, train = job.config.input, job.config.train
    height, width = data.shape[-2:]
    plain = [transforms.ToTensor(), transforms.Normalize(data.mean, data.std)]
    augmented = [
        transforms.RandomHorizontalFlip(0.5 if train.flip else 0),
        transforms.RandomCrop((height, width), padding=train.crop, padding_mode="reflect"),
        *plain,
    ]
    if train.cutout:
        share = train.cutout**2 / (height * width)
        augmented.append(transforms.RandomErasing(1, (share, share), (1, 1)))
    return {
        name: DataLoader(
            Images(split, augmented if name == "train" else plain),
            train.batch_size,
            shuffle=name == "train",
            drop_last=name == "train",
            num_workers=4 if device == "cuda" else 0,  # On a CPU they would slow the step down.
            pin_memory=device == "cuda",
        )
        for name, split in open_splits(job.files.entry, job.files.partition).items()
    }


def run_trial(job: TrialJob, device: str) -> float:
    train, loader = job.config.train, loaders(job, device)
    model = stock_network(job).to(device)
    optimiser = stock_optimiser(model, train, fused=None)

    def score(name: str) -> float:
        return accuracy(model, ((x.to(device), y.to(device)) for x, y in loader[name]))

    steps, best = len(loader["train"]), -1.0
    for epoch in range(train.epochs):
        model.train()
        for number, (images, targets) in enumerate(loader["train"], start=epoch * steps):
            optimiser.param_groups[0]["lr"] = learning_rate(train, number, steps * train.epochs)
            logits = model(images.to(device))
            loss = functional.cross_entropy(
                logits, targets.to(device), label_smoothing=train.label_smoothing
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        if (validation := score("val")) >= best:
            best, weights = validation, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)
    return score("test")


if __name__ == "__main__":
    print(json.dumps([run_trial(job, sys.argv[2]) for job in read_jobs()]))
