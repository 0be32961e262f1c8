"""Time a study of five folds beside the same study on one split of the same proportions.

    python -m benchmarks.folds ./cifar10/test [--rounds 3]

Each run trains one seed on one worker, from an empty cache of images. The time is the clock's.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import hsx

FOLDS = 5
SETTINGS = {"seeds": 1, "workers": 1, "reuse": False, "train.epochs": 2}
CASES = {"one split": {"data.test_share": 1 / FOLDS}, "five folds": {"data.folds": FOLDS}}


def seconds_of(settings: dict[str, object], scratch: Path) -> float:
    shutil.rmtree(scratch / "cache" / "images", ignore_errors=True)
    started = time.perf_counter()
    hsx.run("default", SETTINGS | settings, runs=scratch / "runs")
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.folds", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each class")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    source = {"data.source": given.data.absolute()}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HSX_CACHE"] = f"{folder}/cache"
        seconds_of(source | {"train.epochs": 1}, Path(folder))  # This compiles the kernels.
        rounds = [
            [seconds_of(source | case, Path(folder)) for case in CASES.values()]
            for _ in range(given.rounds)
        ]
    for name, times in zip(CASES, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {median(times):.1f} s")
    print(f"ratio: {median(five / one for one, five in rounds):.2f}")


if __name__ == "__main__":
    main()
