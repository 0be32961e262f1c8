"""Time hsx beside the usual and a tuned PyTorch script, on the same data, recipe and hardware.

    python -m benchmarks                            the study and the X3D step; on a GPU, all rows
    python -m benchmarks study --data cifar10/ --set train.epochs=2
    python -m benchmarks wide blocks waits augmentation

docs/performance.md describes the jobs and the baselines.
"""

import argparse

from benchmarks import augmentation
from benchmarks.training import small, steps, studies, waits
from engine.system.devices import chosen_gpus, cores, cpu_name
from hsx_tui.cli.output import console

JOBS = (
    *("study", "x3d", "candidates", "records"),
    *("small", "wide", "blocks", "waits", "augmentation"),
)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    add("--data", default="cifar10", help="a built-in set or an image folder")
    add("--device", default="auto", help="cpu or cuda; CUDA_VISIBLE_DEVICES picks the GPU")
    add("--rounds", type=int, default=3, help="times that each contender runs")
    add("--usual-rounds", type=int, default=1, help="the same for the usual study, which is slow")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a study's spec")
    add("--compile", action=argparse.BooleanOptionalAction, help="try torch.compile (GPU: on)")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"unknown job {unknown.pop()}; choose from {', '.join(JOBS)}")

    gpus = chosen_gpus(options.device)
    device = "cuda" if gpus else "cpu"
    compiling = bool(gpus) if options.compile is None else options.compile
    settings = [f"data.source={options.data}", f"device={gpus[0].label if gpus else 'cpu'}"]
    contest = studies.Contest(
        [*settings, *options.set], device, options.rounds, options.usual_rounds, compiling
    )
    tables = {
        "study": lambda: studies.race("Hard-Swish study", studies.HARDSWISH, contest),
        "x3d": lambda: steps.race(steps.x3d(device), device, options.rounds, compiling),
        "candidates": lambda: studies.race("Search candidates", studies.candidates(), contest),
        "records": lambda: studies.records(contest),
        "small": lambda: small.race(contest),
        "wide": lambda: steps.race(steps.WIDE, device, options.rounds, compiling),
        "blocks": lambda: steps.race(steps.blocks(), device, options.rounds, compiling),
        "waits": lambda: waits.measure(contest),
        "augmentation": lambda: augmentation.measure(max(options.rounds, augmentation.ROUNDS)),
    }
    console().print(gpus[0].name if gpus else f"{cpu_name()}, {len(cores())} cores")
    for job in options.jobs or JOBS[: 4 if gpus else 2]:
        console().print()
        console().print(tables[job]())


if __name__ == "__main__":
    main()
