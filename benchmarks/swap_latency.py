"""What a swap from ReLU to ReLU reads as, in eager passes and in the replays that hsx times.

    python -m benchmarks.swap_latency [--device cuda] [--rounds 5]

A fair measurement reads 1.00x. Hard-Swish shows that a real difference still appears.
"""

import argparse
import copy
from contextlib import closing
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

from engine.accelerate import lay_out
from engine.models.site_naming import locate_sites
from engine.models.swap import swap_sites
from engine.system.timing_lock import TimingLock
from engine.training.latency import ForwardPass, measure_latencies, timing_input

SHAPE = [3, 32, 32]
SWAPS = {
    "no swap": (None, 1),
    "ReLU, all sites": ("relu", 1),
    "ReLU, every other": ("relu", 2),
    "Hard-Swish, all sites": ("hardswish", 1),
}


class LeNet(nn.Module):
    """A small network whose activations are functions, where routing weighs most."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList([nn.Conv2d(3, 6, 5), nn.Conv2d(6, 16, 5)])
        self.hidden = nn.ModuleList([nn.Linear(400, 120), nn.Linear(120, 84)])
        self.classifier = nn.Linear(84, 10)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.convolutions:
            x = functional.max_pool2d(functional.relu(layer(x)), 2)
        x = x.flatten(1)
        for layer in self.hidden:
            x = functional.relu(layer(x))
        return self.classifier(x)


def prepared(stock: nn.Module, activation: str | None, every: int, device: str) -> ForwardPass:
    model, example = copy.deepcopy(stock), timing_input(SHAPE, "cpu")
    sites = [site.name for site in locate_sites(model, example)][::every]
    swap_sites(model, dict.fromkeys(sites, activation) if activation else {}, example)
    lay_out(model, SHAPE, try_first=False)
    return ForwardPass(type(model).__name__, model.to(device), example.to(device))


def ratios(pair: list[ForwardPass], timing_lock: TimingLock, rounds: int) -> str:
    laps = [measure_latencies(pair, timing_lock) for _ in range(rounds)]
    found = [other / own for own, other in laps]
    spread = f"{min(found):.2f} to {max(found):.2f}"
    return f"{median(found):.2f}x ({spread}) of {median(own for own, _ in laps):.3f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    settle = torch.cuda.synchronize if options.device != "cpu" else lambda: None
    with closing(TimingLock(options.device, settle)) as timing_lock:
        for stock in (resnet18(num_classes=10), LeNet()):
            for title, swap in SWAPS.items():
                pair = [prepared(stock, *each, options.device) for each in ((None, 1), swap)]
                replayed = ratios(pair, timing_lock, options.rounds)
                pair[1].replay = None
                eager = ratios(pair, timing_lock, options.rounds)
                print(f"{type(stock).__name__}, {title}: eager {eager}, replayed {replayed}")


if __name__ == "__main__":
    main()
