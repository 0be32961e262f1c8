"""Study class weights on CIFAR-100, thinned so that its commonest class has 100 times the rarest's.

    python -m benchmarks.long_tail ./cifar100

The classes keep their alphabetical order, and their training images fall exponentially from 500 to
5. The test set stays whole and balanced.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import hsx

IMBALANCE = 100
SETTINGS = {
    "metric": "balanced_accuracy",
    "reuse": False,
    "keep": "none",
    "model.name": "resnet18",
    "model.weights": "pretrained",
    "train.flip": True,
    "vary": {"train.class_weights": ["sqrt", "balanced"]},
}


def write_table(folder: Path, table: Path) -> None:
    classes = sorted(each.name for each in (folder / "train").iterdir() if each.is_dir())
    rows = [("path", "label", "split")]
    for rank, name in enumerate(classes):
        train, test = (sorted((folder / split / name).iterdir()) for split in ("train", "test"))
        kept = round(len(train) * IMBALANCE ** (-rank / (len(classes) - 1)))
        rows += [(str(path), name, "train") for path in train[:kept]]
        rows += [(str(path), name, "test") for path in test]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.long_tail", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/<class> and test/<class>")
    parser.add_argument("--runs", type=Path, help="where to keep the table and the run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = (given.runs or Path(scratch)).absolute()
        runs.mkdir(parents=True, exist_ok=True)
        write_table(given.data.absolute(), table := runs / "long-tail.csv")
        results = hsx.run("default", SETTINGS | {"data.source": table}, runs=runs).results()
    for variant in results["variants"]:
        keys = ("pairs", "delta", "interval", "verdict")
        print(variant["name"], variant["metrics"], *(variant[key] for key in keys))
    print(results["conclusion"])


if __name__ == "__main__":
    main()
