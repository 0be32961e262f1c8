"""Simulate studies whose true effects are known, to count false verdicts and trainings.

python -m benchmarks.verdicts [--studies 2000] [--table nas-bench-macro.json]
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats

import hsx
from engine.experiments.study.statistics import Evidence, Rules, compare
from engine.records.metrics import ACCURACY, METRICS
from engine.records.predictions import Predictions
from engine.records.units import scores_by_unit
from hsx_tui.cli.output import console
from hsx_tui.views.text import table

MARGIN = 1.0
DEVIATION = 0.35
"""The deviation of one score over seeds, beyond what all variants of a seed share."""
EFFECTS = (0, -0.5, -1.3, 0.55, -1.5)
NONE = (0,) * 5


@dataclass(frozen=True)
class Study:
    """Its first row is the baseline."""

    effects: Sequence[float]
    scores: np.ndarray
    """The scores by variant and seed."""
    units: np.ndarray | None = None
    """The shares of the test units, by variant, seed and unit."""
    resolution: float = 0.01


Draw = Callable[[np.random.Generator, int], Study]


def normal(random, seeds, effects=NONE, noisy=None, step=0.01) -> Study:
    """Scores with a seed effect that all variants share. Row `noisy` is five times as noisy."""
    noise = random.normal(0, DEVIATION, (len(effects) + 1, seeds))
    if noisy is not None:
        noise[noisy] *= 5
    scores = 85 + np.array([0, *effects])[:, None] + random.normal(0, 0.3, seeds) + noise
    return Study(effects, np.round(scores / step) * step, resolution=step)


def images(random, seeds, count=1000, variants=5) -> Study:
    """Variants that are equal on all images together, though each has its own easy ones."""
    ease = random.normal(2.5, 2.0, count) + random.normal(0, 0.5, (variants + 1, 1, count))
    is_right = ease + random.normal(0, 1.0, (variants + 1, seeds, count)) > 0
    units = (100 * is_right).astype(np.float32)
    return Study((0,) * variants, units.mean(axis=2, dtype=float), units, 100 / count)


def videos(random, seeds, count=10, variants=5) -> Study:
    """The same for videos of unequal lengths, scored over all their frames."""
    lengths = np.maximum(10, random.lognormal(5, 0.5, count).astype(int))
    ease = random.normal(1.5, 0.6, count) + random.normal(0, 0.15, (variants + 1, 1, count))
    shares = stats.logistic.cdf(ease + random.normal(0, 0.25, (variants + 1, seeds, count)))

    def by_video(own: np.ndarray) -> np.ndarray:
        wrong = (np.arange(n) >= share * n for n, share in zip(lengths, own, strict=True))
        shares = scores_by_unit(
            ACCURACY, Predictions([(np.zeros(len(x), int), 1 * x) for x in wrong])
        )
        assert shares is not None
        return shares

    units = np.apply_along_axis(by_video, 2, shares)
    return Study((0,) * variants, units.mean(axis=2, dtype=float), units, 100 / lengths.sum())


def patients(random, seeds, metric, count=40, variants=5, by_group=True) -> Study:
    """The same for patients with one to nine images each, of whom a fifth have the rare class."""
    groups = np.repeat(np.arange(count), random.integers(1, 10, count))
    truth = (groups < count // 5).astype(int)
    ease = random.normal(2, 1.5, count) + random.normal(0, 0.7, (variants + 1, 1, count))
    odds = ease[..., groups] - truth + random.normal(0, 1, (variants + 1, seeds, len(groups)))

    def by_unit(own: np.ndarray) -> np.ndarray:
        rare = special.expit(np.where(truth, own, -own))
        pair, said = (truth, 1 * (rare > 0.5)), np.column_stack([1 - rare, rare])
        predictions = Predictions([pair], False, None, said, groups=groups if by_group else None)
        shares = scores_by_unit(METRICS[metric], predictions)
        assert shares is not None
        return shares

    units = np.apply_along_axis(by_unit, 2, odds)
    return Study((0,) * variants, units.mean(axis=2, dtype=float), units, 100 / len(groups))


def resampled(residuals: np.ndarray, random, seeds, own: bool) -> Study:
    """Noise from a table of real trainings: each variant's from one network's, or from all."""
    rows = random.integers(len(residuals), size=(6, 1 if own else seeds))
    columns = random.integers(residuals.shape[1], size=(6, seeds))
    return Study(NONE, 90 + residuals[rows, columns])


def unequal(residuals: np.ndarray, random, seeds) -> Study:
    """Normal noise, each variant's with the deviation of one network's real trainings."""
    deviations = residuals.std(axis=1, ddof=1)[random.integers(len(residuals), size=(6, 1))]
    return Study(NONE, 90 + deviations * random.normal(size=(6, seeds)))


def without_units(draw: Draw) -> Draw:
    return lambda random, seeds: replace(draw(random, seeds), units=None)


def is_false(verdict: str | None, effect: float) -> bool:
    claims = {"better": effect > 0, "worse": effect < 0, "equivalent": abs(effect) < MARGIN}
    return not claims.get(verdict, True)


def ever_false(study: Study) -> bool:
    """Look after every seed, with every variant training to the end."""
    rows, seeds = study.scores.shape
    rules = Rules(MARGIN, seeds, study.resolution)
    for count in range(3, seeds + 1):
        evidence = {
            str(row): Evidence(
                dict(enumerate(study.scores[row, :count].tolist())),
                units={} if study.units is None else dict(enumerate(study.units[row, :count])),
            )
            for row in range(rows)
        }
        _, *found = compare(evidence, "0", rules).values()
        if any(map(is_false, (each.verdict for each in found), study.effects)):
            return True
    return False


def false_share(draw: Draw, studies: int, seeds: int) -> float:
    return np.mean([ever_false(draw(np.random.default_rng(n), seeds)) for n in range(studies)])


def settle(study: Study) -> tuple[int, float, bool]:
    """Follow `hsx.verdicts`. Returns the trainings, the share settled, and whether any is false."""
    rows, seeds = study.scores.shape
    counts = [3] * rows
    while True:
        scores = {str(row): study.scores[row, :count] for row, count in enumerate(counts)}
        found = list(hsx.verdicts(scores, margin=MARGIN, max_seeds=seeds).values())
        if not any(each.wants_seed for each in found):
            verdicts = [each.verdict for each in found]
            settled = np.mean([verdict != "inconclusive" for verdict in verdicts])
            return sum(counts), settled, any(map(is_false, verdicts, study.effects))
        counts[1:] = [n + each.wants_seed for n, each in zip(counts[1:], found, strict=True)]
        counts[0] = max(counts)


def effort(studies: int) -> np.ndarray:
    """The means of what `settle` returns, for `EFFECTS` with up to 30 seeds."""
    draws = (np.random.default_rng(n) for n in range(studies))
    return np.mean([settle(normal(x, 30, EFFECTS)) for x in draws], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=30, help="the seeds of each study")
    parser.add_argument("--table", type=Path, help="NAS-Bench-Macro, for its scores by seed")
    given = parser.parse_args()
    cases: dict[str, Draw] = {
        "no effects": normal,
        "one variant, no effect": partial(normal, effects=[0]),
        "17 variants, no effects": partial(normal, effects=[0] * 17),
        "all effects at the margin": partial(normal, effects=[1, -1, 1, -1, 1]),
        "scores in steps of 0.5": partial(normal, step=0.5),
        "one variant 5x as noisy": partial(normal, noisy=1),
        "the baseline 5x as noisy": partial(normal, noisy=0),
        "1,000 images": images,
        "1,000 images, seeds alone": without_units(images),
        "ten videos": videos,
        "ten videos, seeds alone": without_units(videos),
        "40 patients, accuracy": partial(patients, metric="accuracy"),
        "the same, by image": partial(patients, metric="accuracy", by_group=False),
        "40 patients, balanced accuracy": partial(patients, metric="balanced_accuracy"),
        "40 patients, AUC": partial(patients, metric="auc"),
    }
    if given.table:
        scores = np.array([x["test_acc"] for x in json.loads(given.table.read_bytes()).values()])
        residuals = scores - scores.mean(axis=1, keepdims=True)
        cases["the table's residuals"] = partial(resampled, residuals, own=False)
        cases["one network's deviation each"] = partial(unequal, residuals)
        cases["one network's three scores each"] = partial(resampled, residuals, own=True)
    result = table("case", ">ever a false verdict")
    for name, draw in cases.items():
        result.add_row(name, f"{false_share(draw, given.studies, given.seeds):.1%}")
    console().print(result)
    trainings, settled, false = effort(given.studies)
    console().print(
        f"With effects {EFFECTS}, {trainings:.1f} trainings settle {settled:.1%} of variants, "
        f"and {false:.1%} of studies end with a false verdict."
    )


if __name__ == "__main__":
    main()
