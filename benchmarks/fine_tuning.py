"""Measure which learning rate is the safest default for pretrained networks.

    python -m benchmarks.fine_tuning ./cifar10 ./cifar100

Every network is fine-tuned on every data set at every rate, as it is and with Hard-Swish at all
sites. A rate's shortfall on such a task is how far its validation accuracy lies below that of the
optimiser's best rate. The default is the rate whose largest shortfall is smallest.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import hsx

NETWORKS = ("resnet18", "timm/mobilenetv3_small_100.lamb_in1k")
RATES = {"sgd": (0.003, 0.01, 0.02, 0.05), "adamw": (0.0001, 0.0003, 0.001, 0.003)}


def validation_accuracies(network: str, data: Path, optimizer: str, rate: float) -> list[float]:
    """The baseline's and the variant's. A trial that diverged scores 0."""
    settings = {
        "seeds": 1,
        "keep": "none",
        "data.source": data.absolute(),
        "data.subset": 10_000,
        "model.name": network,
        "model.weights": "pretrained",
        "train.epochs": 5,
        "train.flip": True,
        "train.optimizer": optimizer,
        "train.lr": rate,
        "swap.to": ["hardswish"],
    }
    with tempfile.TemporaryDirectory() as runs:
        variants = hsx.run("default", settings, runs=runs).results()["variants"]
    return [variant["trials"][0]["val_accuracy"] or 0.0 for variant in variants]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fine_tuning", description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, help="image folders")
    tasks = list(product(NETWORKS, parser.parse_args().data))
    for optimizer, rates in RATES.items():
        scores: dict[float, list[float]] = {rate: [] for rate in rates}
        for (network, data), rate in product(tasks, rates):
            pair = validation_accuracies(network, data, optimizer, rate)
            scores[rate] += pair
            print(optimizer, rate, network, data.name, *(f"{x:.2f}" for x in pair), flush=True)
        best = [max(column) for column in zip(*scores.values(), strict=True)]
        for rate, own in scores.items():
            shortfall = max(top - score for top, score in zip(best, own, strict=True))
            print(f"{optimizer} {rate}: largest shortfall {shortfall:.2f} points", flush=True)


if __name__ == "__main__":
    main()
