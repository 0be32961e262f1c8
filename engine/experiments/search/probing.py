"""Before a search, each rival picks its recipe on validation data, one gene after another.

A probe is trained and measured as a candidate is on its full schedule, so the best probe is also
the rival's place beside the front.
"""

from engine.base.errors import BadInput
from engine.experiments.inputs import RunInputs
from engine.experiments.search.generations import metrics_of
from engine.experiments.search.measuring import measured_config
from engine.experiments.study.tuning import probe_score
from engine.records.config import Setup
from engine.records.events import RivalChanged
from engine.records.run import Rival, Run, Trial
from engine.store.journal import Journal

Recipe = dict[str, int | float]
"""A value for each gene that a rival picks."""
GENE_NAMES = {"learning_rate": "lr", "batch_size": "batch", "dropout": "dropout"}
STEPS = ("learning_rate", "batch_size", "nearby rates", "dropout")
"""The best rate moves with the batch size, so the two next to it are tried again."""


def most_probes(rival: Rival) -> int:
    tries_again = {"learning_rate", "batch_size"} <= rival.choices.keys()
    others = sum(len(values) - 1 for values in rival.choices.values())
    return 1 + others + 2 * tries_again + (rival.twin is not None)


def recipe_of(rival: Rival, setup: Setup) -> Recipe:
    """The values that a probe gives to the genes that the rival picks."""
    values = {"learning_rate": setup.train.lr, "batch_size": setup.train.batch_size}
    values["dropout"] = (setup.network.genome or {}).get("dropout")
    return {gene: values[gene] or 0.0 for gene in rival.choices}


def recipe_text(recipe: Recipe) -> str:
    return ", ".join(f"{GENE_NAMES[gene]} {value:g}" for gene, value in recipe.items())


def probes_of(run: Run, rival: Rival) -> list[Trial]:
    return [x for x in run.trials.values() if x.variant == rival.name and x.role == "probe"]


def rival_prefix(run: Run, name: str) -> str:
    """How the ids of a rival's trials begin. Its name may be no name for a folder."""
    return f"r{list(run.rivals).index(name)}"


class RivalProbing:
    def __init__(self, journal: Journal, inputs: RunInputs) -> None:
        self._journal, self._run, self._inputs = journal, journal.run, inputs
        self._asked: set[str] = set()

    @property
    def is_over(self) -> bool:
        return all(rival.recipe is not None for rival in self._run.rivals.values())

    def ask(self) -> list[Trial]:
        waiting = [rival for rival in self._run.rivals.values() if rival.recipe is None]
        probes = [probe for rival in waiting for probe in self._advance(rival)]
        probes = [probe for probe in probes if probe.id not in self._asked]
        self._asked |= {probe.id for probe in probes}
        return probes

    def epochs(self) -> tuple[float, float]:
        """The epochs of probes that are behind it, and the most that there can be."""
        run, done, planned = self._run, 0.0, 0
        for rival in run.rivals.values():
            most = most_probes(rival) * run.spec.search.full_epochs(run.spec.train.epochs)
            so_far = sum(probe.epochs_done for probe in probes_of(run, rival))
            done += so_far if rival.recipe is None else most
            planned += most
        return done, planned

    def _advance(self, rival: Rival) -> list[Trial]:
        """Return the probes that the rival's choice waits for, or else record that choice."""
        run = self._run
        best = {gene: values[0] for gene, values in rival.choices.items()}
        for step in STEPS:
            recipes = [best, *_alternatives(rival, best, step)]
            probes = [self._probe(rival, recipe) for recipe in recipes]
            if awaited := [probe for probe in probes if self._is_awaited(rival, probe)]:
                return awaited
            scores = {n: probe_score(run, run.trials[probe.id]) for n, probe in enumerate(probes)}
            best = recipes[run.metric.best(scores, scores.get) or 0]
        trials = [run.trials[self._probe(rival, best).id]]
        if (outcome := trials[0].outcome) is None:
            raise BadInput(
                f"no probe of the rival {rival.name} finished ({trials[0].error}); mend that, or "
                "leave it out of search.rivals"
            )
        if rival.twin:
            twin = self._probe(rival, best, scaled=True)
            if self._is_awaited(rival, twin):
                return [twin]
            trials.append(run.trials[twin.id])
        changes = vars(_setup(rival, best)) | {
            "recipe": best,
            "epochs": trials[0].planned_epochs,
            "metrics": metrics_of(trials, run.metric),
            "float_metrics": outcome.float_val,
        }
        self._journal.record(RivalChanged(rival=rival.model_copy(update=changes)))
        return []

    def _is_awaited(self, rival: Rival, probe: Trial) -> bool:
        """While no probe of the rival has succeeded, a resume tries the failed ones again."""
        run = self._run
        if probe.id not in run.trials or not run.trials[probe.id].ended:
            return True
        is_retried = probe.id not in self._asked and run.is_due(probe.id)
        return is_retried and not any(each.outcome for each in probes_of(run, rival))

    def _probe(self, rival: Rival, recipe: Recipe, *, scaled: bool = False) -> Trial:
        spec, setup = self._run.spec, _setup(rival, recipe, scaled=scaled)
        epochs = spec.search.full_epochs(spec.train.epochs)
        config = measured_config(spec, self._inputs, setup, "probe", epochs, scaled=scaled)
        values = [f"{GENE_NAMES[gene]}{value:g}" for gene, value in recipe.items()] or ["probe"]
        name = "-".join([rival_prefix(self._run, rival.name), *values, *["scaled"] * scaled])
        return Trial.of(name, rival.name, config, scaled)


def _alternatives(rival: Rival, best: Recipe, step: str) -> list[Recipe]:
    """The recipes that this step sets against the best so far."""
    if step in GENE_NAMES:
        return [best | {step: x} for x in rival.choices.get(step, ()) if x != best[step]]
    if not (rates := sorted(rival.choices.get("learning_rate", ()))):
        return []
    place = rates.index(best["learning_rate"])
    return [best | {"learning_rate": x} for n, x in enumerate(rates) if abs(n - place) == 1]


def _setup(rival: Rival, recipe: Recipe, *, scaled: bool = False) -> Setup:
    """A genome takes the recipe as its genes, so that its exported file holds it."""
    network = rival.twin if scaled and rival.twin else rival.network
    if network.genome is not None:
        network = network.model_copy(update={"genome": network.genome | recipe})
    changes = {"lr": recipe.get("learning_rate"), "batch_size": recipe.get("batch_size")}
    train = rival.train.model_copy(update={name: x for name, x in changes.items() if x})
    return Setup(network=network, train=train)
