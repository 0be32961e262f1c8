"""The built-in image sets: scikit-learn's digits, and CIFAR through torchvision."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from engine.base.cache import cache_root
from engine.base.errors import BadInput, describe_error
from engine.base.leases import holding, renewing


@dataclass(frozen=True)
class Loaded:
    classes: list[str]
    pixels: dict[str, np.ndarray]
    """Each split has a uint8 array of shape (N, H, W, 3)."""
    labels: dict[str, np.ndarray]


@dataclass(frozen=True)
class Builtin:
    size: int
    classes: int
    load: Callable[[], Loaded]


def _digits() -> Loaded:
    from sklearn.datasets import load_digits

    digits = load_digits()
    grey = np.round(digits.images * (255 / 16)).astype(np.uint8)
    pixels = np.repeat(grey[..., None], 3, axis=-1)
    return Loaded([str(digit) for digit in range(10)], {"train": pixels}, {"train": digits.target})


def _cifar(name: str) -> Loaded:
    from torchvision import datasets

    kind = getattr(datasets, name)
    folder = cache_root() / "downloads"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with holding(folder / f"{name}.lock") as lease, renewing(lease.renew):
            train, test = (kind(folder, train=flag, download=True) for flag in (True, False))
    except (OSError, RuntimeError) as error:
        raise BadInput(
            f"cannot download {name} ({describe_error(error)}). Fetch {kind.url} by hand and put "
            f"it at {folder / kind.filename}, or set data.source to a folder of images, "
            f"such as ./{name.lower()}"
        ) from None
    return Loaded(
        train.classes,
        {"train": train.data, "test": test.data},
        {"train": np.array(train.targets), "test": np.array(test.targets)},
    )


BUILTIN = {
    "digits": Builtin(8, 10, _digits),
    "cifar10": Builtin(32, 10, partial(_cifar, "CIFAR10")),
    "cifar100": Builtin(32, 100, partial(_cifar, "CIFAR100")),
}
