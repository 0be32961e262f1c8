"""The table of what the parameters of each variant's activations learnt."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from engine.records.learnt import Learnt
from engine.records.run import Run, Trial
from engine.results.tables import Column, Row, Table

ROWS_OF_A_VARIANT = 20
FEWEST_PARTS = 4
"""Sites are pooled by the first level of their paths that has this many parts."""

_COLUMNS = [
    Column("variant", "variant"),
    Column("parameter", "parameter"),
    Column("sites", "sites"),
    Column("count", "values", "{:,}".format),
    *(Column(key, key, "{:.3f}".format) for key in ("initial", "mean", "min", "max")),
]


def learnt_table(run: Run) -> Table | None:
    """Means are over values and seeds, and `min` and `max` are the extremes of any seed."""
    trials = run.trials_by_variant()
    rows = [{"variant": name} | row for name in run.variants for row in _rows(trials[name])]
    return Table(_COLUMNS, rows, "What the activations learnt") if rows else None


def _rows(trials: list[Trial]) -> list[Row]:
    by_parameter: dict[str, dict[str, list[Learnt]]] = defaultdict(lambda: defaultdict(list))
    for outcome in filter(None, (trial.outcome for trial in trials)):
        for each in outcome.learnt:
            by_parameter[each.parameter][each.site].append(each)
    return [
        {"parameter": parameter, "sites": label} | _pooled([by_site[site] for site in sites])
        for parameter, by_site in by_parameter.items()
        for label, sites in _parts(list(by_site), ROWS_OF_A_VARIANT // len(by_parameter)).items()
    ]


def _parts(sites: Sequence[str], most: int) -> dict[str, list[str]]:
    """Each site alone if `most` allows; else the modules that hold them, or ranges of those."""
    if len(sites) <= most:
        return {site: [site] for site in sites}
    steps = {site: re.split(r"(?=[.:#])", site) for site in sites}
    for depth in range(1, max(map(len, steps.values())) + 1):
        held: dict[str, list[str]] = defaultdict(list)
        for site in sites:
            held["".join(steps[site][:depth])].append(site)
        if len(held) >= FEWEST_PARTS:
            break
    names, length = list(held), math.ceil(len(held) / max(1, most))
    parts = {}
    for start in range(0, len(names), length):
        first, *others = names[start : start + length]
        label = f"{first} to {others[-1]}" if others else first
        parts[label] = [site for name in (first, *others) for site in held[name]]
    return parts


def _pooled(sites: list[list[Learnt]]) -> Row:
    """One row from each site's records, of which there is one for each seed."""
    records = [each for seeds in sites for each in seeds]
    row: Row = {"count": sum(seeds[0].count for seeds in sites)}

    def mean(values: list[float]) -> float:
        return fmean(values, [each.count for each in records])

    pools: dict[str, Callable[[list[float]], float]]
    pools = {"initial": mean, "mean": mean, "min": min, "max": max}
    for key, pool in pools.items():
        values = [getattr(each, key) for each in records]
        row[key] = None if None in values else pool(values)
    return row
