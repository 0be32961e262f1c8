"""How soon `guided` reaches the hypervolume that `paper` and `random` end with, on real images.

    python -m benchmarks.search_strategies cifar100/ --work /some/folder

The data is an image folder with train/<class>/. Each search is an ordinary run with one worker,
stopped when its processes have used a given CPU time. That counts everything, guided's own
arithmetic too, and unlike wall time it does not depend on what else the machine is doing.
Finished searches are kept in the work folder and are not run again.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import psutil

from engine.evolution.pareto import hypervolume
from engine.experiments.plan import make_plan
from engine.experiments.search.ranking import losses_of, objectives_of
from engine.runner.launch import launch
from engine.spec.reading import load_spec
from engine.store.reading import load_run, replay

REFERENCE = 1.1
BASELINES = ("paper", "random")
EPOCHS = 6
SETTINGS = [
    "kind=search",
    "device=cpu",
    "workers=1",
    "data.size=16",
    "train.flip=true",
    "data.val_share=0.2",
    "data.test_share=0.01",
    f"search.epochs={EPOCHS}",
    "search.max_depth=8",
    "search.max_flops=5000000",
    "search.max_params=300000",
]


def link_subset(data: Path, classes: int, work: Path) -> Path:
    """Classes at even steps through the alphabet, so that none is picked by hand."""
    folders = sorted((data / "train").iterdir())
    subset = work / "subset"
    for folder in folders[:: len(folders) // classes][:classes]:
        link = subset / "train" / folder.name
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(folder.absolute())
    return subset


def cpu_seconds(coordinator: psutil.Process) -> float:
    processes = [coordinator, *coordinator.children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def search(subset: Path, strategy: str, seed: int, seconds: float, work: Path) -> list[list[float]]:
    """For each full-schedule result: the CPU seconds used when it came in, then its losses."""
    own = [f"data.source={subset}", f"search.strategy={strategy}", f"seed={seed}"]
    plan = make_plan(load_spec("default", [*SETTINGS, *own, f"name={strategy}-{seed}"]))
    objectives = objectives_of(plan.spec.search.weights)
    folder = launch(plan, work / "runs")
    run = load_run(folder)
    results: dict[str, list[float]] = {}
    try:
        time.sleep(1)
        [coordinator] = [
            process
            for process in psutil.process_iter(["cmdline"])
            if str(folder.path) in (process.info["cmdline"] or ())
        ]
        while (used := cpu_seconds(coordinator)) < seconds:
            for name, found in run.candidates.items():
                if found.epochs == EPOCHS and name not in results:
                    results[name] = [used, *losses_of([found], objectives)[0]]
            time.sleep(0.2)
            replay(folder, run)
    finally:
        folder.stop()
    return list(results.values())


def report(results: dict[tuple[str, int], np.ndarray], seeds: range) -> None:
    """Objectives are scaled to [0, 1] over all results of all searches."""
    pooled = np.vstack(list(results.values()))[:, 1:]
    best, span = pooled.min(axis=0), np.ptp(pooled, axis=0)

    def volume(strategy: str, chosen: list[int], seconds: float = np.inf) -> float:
        """The mean over the chosen seeds of the hypervolume at that time."""
        runs = [results[strategy, seed] for seed in chosen]
        known = [(rows[rows[:, 0] <= seconds, 1:] - best) / span for rows in runs]
        return float(np.mean([hypervolume(points, REFERENCE) for points in known]))

    for chosen in [*([seed] for seed in seeds), list(seeds)]:
        moments = np.sort(np.concatenate([results["guided", seed][:, 0] for seed in chosen]))
        for strategy in ("guided", *BASELINES):
            runs = [results[strategy, seed] for seed in chosen]
            seconds = np.mean([rows[-1, 0] for rows in runs])
            accuracy = np.mean([100 - rows[:, 1].min() for rows in runs])
            final = volume(strategy, chosen)
            line = (
                f"seeds {chosen!s:10} {strategy:7} {seconds:4.0f} s  best {accuracy:.1f}%  "
                f"hypervolume {final:.3f}"
            )
            if strategy in BASELINES:
                reached = [at for at in moments if volume("guided", chosen, at) >= final]
                share = f"in {reached[0] / seconds:.2f} of its time" if reached else "never"
                line += f"  guided reaches it {share}"
            print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=250, help="of CPU, for each baseline")
    parser.add_argument("--guided-seconds", type=float, default=150)
    given = parser.parse_args()
    work = given.work.absolute()
    subset = link_subset(given.data, given.classes, work)
    results = {}
    for strategy in (*BASELINES, "guided"):
        for seed in range(given.seeds):
            path = work / f"{strategy}-{seed}.json"
            if not path.exists():
                seconds = given.guided_seconds if strategy == "guided" else given.seconds
                path.write_text(json.dumps(search(subset, strategy, seed, seconds, work)))
            results[strategy, seed] = np.array(json.loads(path.read_text()))
    report(results, range(given.seeds))


if __name__ == "__main__":
    main()
