"""The classes that a variant won or lost against the reference. It describes, and never judges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.base.text import counted
from engine.results.by_class import BySeed
from engine.results.tables import Row

CAUTION = "This describes the seeds and is no verdict."


@dataclass(frozen=True)
class Changes:
    seeds: int
    """The number of seeds that the variant and the reference share."""
    rows: list[Row]
    """A row for each class that the test data holds, the greatest gain in recall first."""

    def having(self, outcome: str) -> list[Row]:
        """The classes that were `won` or `lost`, the greatest change first."""
        rows = [row for row in self.rows if row["outcome"] == outcome]
        return sorted(rows, key=lambda row: -abs(row["change"]))

    @property
    def by_chance(self) -> float:
        """The expected number of classes won, if each difference were as likely up as down."""
        return sum(all(row["by_seed"]) for row in self.rows) / 2**self.seeds

    @property
    def summary(self) -> str:
        if self.seeds < 2:
            return "One shared seed cannot tell a change from noise."
        won, lost = (len(self.having(outcome)) for outcome in ("won", "lost"))
        return (
            f"On all {counted(self.seeds, 'seed')}: {won} won, {lost} lost. "
            f"Chance alone gives about {self.by_chance:.1f} of each."
        )


def class_changes(classes: Sequence[str], own: BySeed, reference: BySeed) -> Changes | None:
    """Pair the two seed by seed, or return None if they share none.

    A class is won if its recall is higher on each of two or more seeds, and lost if it is lower.
    """
    seeds = sorted(own.keys() & reference.keys())
    if not seeds:
        return None
    before = np.array([reference[seed].recall for seed in seeds])
    recall = np.array([own[seed].recall for seed in seeds]) - before  # (seeds, classes)
    f1 = np.mean([own[seed].f1 - reference[seed].f1 for seed in seeds], axis=0)
    counts = own[seeds[0]].true
    rows: list[Row] = []
    for true in np.flatnonzero(counts).tolist():
        by_seed = recall[:, true].tolist()
        low, high = min(by_seed), max(by_seed)
        outcome = "won" if low > 0 else "lost" if high < 0 else ""
        rows.append(
            {
                "true": true,
                "class": classes[true],
                "count": int(counts[true]),
                "reference": float(before[:, true].mean()),
                "change": round(sum(by_seed) / len(seeds), 9) + 0.0,  # Else 0 may print as -0.0.
                "by_seed": by_seed,
                "low": low,
                "high": high,
                "f1_change": float(f1[true]),
                "outcome": outcome if len(seeds) > 1 else "",
            }
        )
    return Changes(len(seeds), sorted(rows, key=lambda row: -row["change"]))


def spread_text(row: Row) -> str:
    """The least and the greatest of a class's differences."""
    return f"{row['low']:+.1f} to {row['high']:+.1f}"
