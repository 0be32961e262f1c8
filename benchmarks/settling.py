"""Set a finished study's trainings beside those of a fixed number of seeds that settles as much.

    python -m benchmarks.settling RUN [--runs DIR]

The fixed design gets the paired t interval with Bonferroni's correction, which pays nothing for
looking early, and the same allowance for the test set. It also gets the same probes.
"""

import argparse
import math

import numpy as np
from scipy import stats

from engine.experiments.study.evidence import EvidenceReader
from engine.experiments.study.statistics import ERROR_RATE, MOST_SEEDS, Evidence
from engine.experiments.study.variance import UnitNoise
from engine.store.folder import runs_root
from engine.store.index import find_run
from engine.store.reading import load_run
from hsx_tui.cli.output import console
from hsx_tui.views.text import table

CHANCES = {"with hindsight": 0.5, "four times in five": 0.8}


def fixed_seeds(own: Evidence, base: Evidence, family: int, margin: float, chance: float) -> float:
    """The fewest seeds that settle this variant with that chance, if its estimates are true."""
    differences = np.array([score - base.scores[seed] for seed, score in own.scores.items()])
    noise = UnitNoise.of([units - base.units[seed] for seed, units in own.units.items()])
    room = max(abs(differences.mean()), margin - abs(differences.mean()))
    level = ERROR_RATE / (2 * family)
    for seeds in range(2, MOST_SEEDS):
        error = differences.std(ddof=1) / math.sqrt(seeds)
        over_test_sets = stats.t.isf(level, noise.units - 1) * math.sqrt(noise.variance(seeds))
        half_width = math.hypot(stats.t.isf(level, seeds - 1) * error, over_test_sets)
        if half_width + stats.norm.ppf(chance) * error < room:
            return seeds
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.settling", description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--runs")
    given = parser.parse_args()
    folder = find_run(runs_root(given.runs), given.run)
    run = load_run(folder)
    reader = EvidenceReader(folder, run)
    evidence = {name: reader.of(trials) for name, trials in run.trials_by_variant().items()}
    base, family = evidence[run.reference], len(evidence) - 1
    needed = {
        name: [fixed_seeds(own, base, family, run.spec.margin, x) for x in CHANCES.values()]
        for name, own in evidence.items()
        if run.variants[name].comparison.verdict in ("better", "worse", "equivalent")
    }
    result = table("", ">hsx", *(f">fixed, {name}" for name in CHANCES))
    for name, counts in needed.items():
        result.add_row(f"seeds of {name}", str(evidence[name].tried), *map(str, counts))
    probes = sum(trial.role == "probe" for trial in run.trials.values())
    totals = [probes + len(evidence) * max(counts) for counts in zip(*needed.values(), strict=True)]
    result.add_row("trainings", str(len(run.trials)), *map(str, totals))
    console().print(result)


if __name__ == "__main__":
    main()
