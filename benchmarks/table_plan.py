"""Time and peak resident memory of `hsx run --dry-run` on a table of many images.

    python -m benchmarks.table_plan
    python -m benchmarks.table_plan paths ids --rows 100000 --classes 1000

The images are hard links in a temporary folder. There are five to a patient, and five folds.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

IN_A_FOLDER = 1_000
IN_A_GROUP = 5
CASES = {
    "paths": ["data.source=paths.csv"],
    "ungrouped": ["data.source=paths.csv", "data.groups=none"],
    "ids": ["data.source=ids.csv"],
    "groups-file": ["data.source=paths.csv", "data.groups=ids.csv"],
    "missing": ["data.source=missing.csv"],
}
"""`ids` has names without folder or suffix, and `missing` is refused, as its files are absent."""


def write_set(root: Path, rows: int, classes: int) -> None:
    picture = io.BytesIO()
    Image.new("L", (32, 32)).save(picture, "PNG")
    paths = [f"images/{x // IN_A_FOLDER:04}/scan_{x:08}.png" for x in range(rows)]
    for number, path in enumerate(paths):
        if number % IN_A_FOLDER:
            os.link(root / paths[number - 1], root / path)
        else:
            (root / path).parent.mkdir(parents=True)
            (root / path).write_bytes(picture.getvalue())

    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, classes + 1)
    labels, order = random.choice(classes, rows, p=shares / shares.sum()), random.permutation(rows)
    names = {
        "paths": lambda x: paths[x],
        "ids": lambda x: f"scan_{x:08}",
        "missing": lambda x: f"old/{paths[x]}",
    }
    for table, name in names.items():
        with (root / f"{table}.csv").open("w") as file:
            file.write("image,diagnosis,patient_id,age,site\n")
            for x in order.tolist():
                file.write(f"{name(x)},finding {labels[x]},P{x // IN_A_GROUP:07},{x % 90},north\n")


def measure(root: Path, case: str) -> None:
    command = [str(Path(sys.executable).with_name("hsx")), "run", "spec.toml", "--dry-run"]
    command += [part for setting in CASES[case] for part in ("--set", setting)]
    start = time.perf_counter()
    with (root / "output").open("w") as output:
        process = subprocess.Popen(command, cwd=root, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if bool(status) != (case == "missing"):
        sys.exit((root / "output").read_text())
    print(
        f"{case}: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"peak {usage.ru_maxrss * 1024 / 1e6:.0f} MB resident",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=10)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_set(root, options.rows, options.classes)
        (root / "spec.toml").write_text('[data]\nfolds = 5\n\n[swap]\nto = ["hardswish"]\n')
        for case in options.cases or CASES:
            measure(root, case)


if __name__ == "__main__":
    main()
