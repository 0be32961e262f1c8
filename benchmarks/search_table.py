"""How many distinct evaluations each optimiser needs to reach 99% of a table's hypervolume.

    python -m benchmarks.search_table nas-bench-macro.json --seeds 50

A table is a JSON object. Each key spells a genome, one character a gene (or genes between
commas), and each value holds an accuracy in percent and a cost. In place of a file, `synthetic:N`
makes up table N.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from engine.evolution.choices import Choices, ChoiceSpace
from engine.evolution.history import Settings
from engine.evolution.objectives import Objective, normalise
from engine.evolution.optimiser import SearchOptimiser
from engine.evolution.pareto import front_of, hypervolume

REFERENCE = 1.1
TARGET = 0.99
POPULATION = 10
OBJECTIVES = (Objective("accuracy", is_score=True, ideal=100), Objective("cost"))


@dataclass(frozen=True)
class Table:
    rows: dict[Choices, tuple[float, float]]
    """Accuracy and cost."""
    spelling: dict[Choices, Choices]
    """The one genome that stands for all those with the same row."""

    @property
    def options(self) -> list[list[str]]:
        return [sorted(set(place)) for place in zip(*self.rows, strict=True)]


def read_table(path: Path, accuracy: str, cost: str) -> Table:
    rows, spelling, first_with = {}, {}, {}
    for key, entry in sorted(json.loads(path.read_text()).items()):
        genome = tuple(key.split(",") if "," in key else key)
        rows[genome] = (entry[accuracy], entry[cost])
        spelling[genome] = first_with.setdefault(json.dumps(entry, sort_keys=True), genome)
    return Table(rows, spelling)


def synthetic_table(seed: int) -> Table:
    """Six genes of four options, with interactions, noise, and 3% of trainings diverging."""
    random = np.random.default_rng(seed)
    genomes = np.array(list(itertools.product(range(4), repeat=6)))
    one_hot = np.eye(4)[genomes].reshape(len(genomes), -1)
    prices = random.lognormal(0, 1, 24)
    merit = one_hot @ (0.5 * np.log(prices) + random.normal(0, 0.5, 24))
    pairs = random.normal(0, 0.3, (24, 24)) * (random.random((24, 24)) < 0.3)
    merit += ((one_hot @ pairs) * one_hot).sum(axis=1) + random.normal(0, 0.1, len(genomes))
    errors = np.minimum(5 + 10 * np.exp(-0.5 * (merit - merit.mean()) / merit.std()), 60)
    errors[random.random(len(genomes)) < 0.03] = 60
    keys = [tuple(map(str, genome)) for genome in genomes]
    rows = dict(zip(keys, zip(100 - errors, one_hot @ prices, strict=True), strict=True))
    return Table(rows, {key: key for key in keys})


class Done(Exception):
    """The target or the limit is reached."""


class Judge:
    """Answers evaluations, and counts each network once however often it is asked for."""

    def __init__(self, table: Table, limit: int) -> None:
        self.table = table
        self.limit = limit
        scaled = normalise(np.array(list(table.rows.values())) * [-1, 1])
        self.points = dict(zip(table.rows, scaled, strict=True))
        self.goal = TARGET * hypervolume(scaled, REFERENCE)
        self.seen: set[Choices] = set()
        self.front = np.empty((0, 2))
        self.needed = np.inf

    def __call__(self, genome: Choices) -> tuple[float, float]:
        self.seen.add(self.table.spelling[genome])
        points = np.vstack([self.front, self.points[genome]])
        self.front = np.unique(points[front_of(points)], axis=0)
        if hypervolume(self.front, REFERENCE) >= self.goal:
            self.needed = len(self.seen)
            raise Done
        if len(self.seen) >= self.limit:
            raise Done
        return self.table.rows[genome]


def run_hsx(
    judge: Judge, seed: int, strategy: str = "guided", batch: int = 1, knows_cost: bool = True
) -> None:
    table = judge.table
    space = ChoiceSpace(table.options)
    if knows_cost:
        space = ChoiceSpace(
            table.options, lambda genome: {"cost": table.rows[genome][1]}, table.spelling.get
        )
    optimiser = SearchOptimiser(space, Settings(OBJECTIVES, strategy, seed))
    while proposals := list(filter(None, [optimiser.ask() for _ in range(batch)])):
        for proposal in proposals:
            try:
                accuracy, cost = judge(proposal.child.genome)
            except Done:
                # The whole batch was paid for.
                judge.needed += len(proposals) - 1 - proposals.index(proposal)
                raise
            optimiser.tell(proposal, {"accuracy": accuracy, "cost": cost})


def run_pymoo(judge: Judge, seed: int, name: str) -> None:
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.algorithms.moo.spea2 import SPEA2
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.operators.crossover.ux import UniformCrossover
    from pymoo.operators.mutation.pm import PM
    from pymoo.operators.repair.rounding import RoundingRepair
    from pymoo.operators.sampling.rnd import IntegerRandomSampling
    from pymoo.optimize import minimize

    options = judge.table.options

    class Lookup(ElementwiseProblem):
        def _evaluate(self, x: np.ndarray, out: dict, *_: object, **__: object) -> None:
            genome = tuple(place[int(gene)] for place, gene in zip(options, x, strict=True))
            judge(genome)
            out["F"] = judge.points[genome]

    algorithm = {"NSGA-II": NSGA2, "SPEA2": SPEA2}[name](
        pop_size=POPULATION,
        sampling=IntegerRandomSampling(),
        crossover=UniformCrossover(),
        mutation=PM(prob=1.0, eta=3.0, vtype=float, repair=RoundingRepair()),
        eliminate_duplicates=True,
    )
    highest = np.array([len(place) - 1 for place in options])
    problem = Lookup(n_var=len(options), n_obj=2, xl=0, xu=highest, vtype=int)
    minimize(problem, algorithm, ("n_eval", 5 * judge.limit), seed=seed)


def run_optuna(judge: Judge, seed: int, name: str) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    samplers = {
        "NSGA-II": partial(optuna.samplers.NSGAIISampler, population_size=POPULATION),
        "TPE": partial(optuna.samplers.TPESampler, multivariate=True),
        "GP": optuna.samplers.GPSampler,
    }
    sampler = samplers[name](seed=seed)
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    places = list(enumerate(judge.table.options))
    for _ in range(5 * judge.limit):
        trial = study.ask()
        genome = tuple(trial.suggest_categorical(str(place), found) for place, found in places)
        study.tell(trial, judge(genome))


OPTIMISERS: dict[str, Callable[[Judge, int], None]] = {
    "guided": run_hsx,
    "guided-5": partial(run_hsx, batch=5),
    "guided-blind": partial(run_hsx, knows_cost=False),
    "paper": partial(run_hsx, strategy="paper"),
    "random": partial(run_hsx, strategy="random"),
    "pymoo-nsga2": partial(run_pymoo, name="NSGA-II"),
    "pymoo-spea2": partial(run_pymoo, name="SPEA2"),
    "optuna-nsga2": partial(run_optuna, name="NSGA-II"),
    "optuna-tpe": partial(run_optuna, name="TPE"),
    "optuna-gp": partial(run_optuna, name="GP"),
}


def evaluations_needed(table: Table, optimiser: str, seed: int, limit: int) -> float:
    """Infinite if `limit` evaluations are not enough."""
    judge = Judge(table, limit)
    with suppress(Done):
        OPTIMISERS[optimiser](judge, seed)
    return judge.needed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--optimisers", nargs="+", choices=OPTIMISERS, default=list(OPTIMISERS))
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--limit", type=int, default=2_500, help="evaluations before giving up")
    parser.add_argument("--accuracy", default="mean_acc", help="the accuracy's key")
    parser.add_argument("--cost", default="flops", help="the cost's key")
    given = parser.parse_args()
    if given.table.startswith("synthetic:"):
        table = synthetic_table(int(given.table.removeprefix("synthetic:")))
    else:
        table = read_table(Path(given.table), given.accuracy, given.cost)
    print(f"{len(set(table.spelling.values())):,} distinct networks, {given.seeds} seeds")
    for name in given.optimisers:
        started = time.process_time()
        needed = [evaluations_needed(table, name, seed, given.limit) for seed in range(given.seeds)]
        seconds = (time.process_time() - started) / given.seeds
        lower, upper = np.quantile(needed, [0.25, 0.75], method="nearest")
        print(
            f"{name:13} median {np.median(needed):6.1f}  quartiles {lower:.0f} to {upper:.0f}  "
            f"gave up {np.isinf(needed).sum()}  CPU {seconds:.2f} s a seed",
            flush=True,
        )


if __name__ == "__main__":
    main()
