"""A study tunes its variants, trains their first seeds, and adds seeds while they can settle.

Further seeds come in rounds, and a round is decided only when all earlier trials have ended. So
the trials do not depend on the number of workers, or on where the run was interrupted.
"""

from collections.abc import Iterator

from engine.experiments.inputs import RunInputs
from engine.experiments.reuse import Reuser
from engine.experiments.study.conclusion import headline
from engine.experiments.study.evidence import EvidenceReader, comparisons
from engine.experiments.study.rounds import awaits_round, next_round
from engine.experiments.study.trials import probes_of, seed_trials
from engine.experiments.study.tuning import choose_recipe, probes_in_order
from engine.records.events import Compared, TrialsAdded
from engine.records.run import Trial, Variant
from engine.store.journal import Journal


class StudyExperiment:
    def __init__(self, journal: Journal, inputs: RunInputs, reuser: Reuser | None = None) -> None:
        self._journal, self._run, self._inputs = journal, journal.run, inputs
        self._reuser = reuser
        self._evidence = EvidenceReader(journal.folder, journal.run)
        self._compare()

    def unfinished(self) -> list[Trial]:
        run, grouped = self._run, self._run.trials_by_variant()
        trials = []
        for variant in run.variants.values():
            if variant.awaits_tuning:
                trials += probes_of(run, self._inputs, variant)
            else:
                count = max(run.spec.first_seeds, len(grouped[variant.name]))
                trials += seed_trials(run, self._inputs, variant, range(count))
        return self._not_reused([trial for trial in trials if run.is_due(trial.id)])

    def ask(self) -> list[Trial]:
        while trials := [*self._first_seeds_of_tuned()] or self._next_round():
            if untrained := self._not_reused(trials):
                return untrained
        return []

    def tell(self, trial: Trial) -> None:
        self._choose_recipes()
        self._compare()

    def most_at_once(self) -> int:
        spec = self._run.spec
        pending = sum(not trial.ended for trial in self._run.trials.values())
        pending += spec.first_seeds * len(self._without_seeds())
        return max(1, pending, len(self._run.variants) if spec.seeds is None else 0)

    def work(self) -> tuple[float, float]:
        """Count epochs. Reused trials take none, and the further seeds are a guess."""
        run = self._run
        trials = [trial for trial in run.trials.values() if not trial.reused_from]
        unasked = sum(run.spec.first_seeds * x.train.epochs for x in self._without_seeds())
        expected = self._expected_seeds()
        for name, own in run.trials_by_variant().items():
            unasked += max(0, expected.get(name, 0) - len(own)) * run.variants[name].train.epochs
        planned = sum(trial.planned_epochs for trial in trials) + unasked * self._inputs.data.folds
        if not planned:
            return sum(trial.ended for trial in trials), len(trials)
        return sum(trial.epochs_done for trial in trials), planned

    def headline(self) -> str:
        return headline(self._run)

    def _being_tuned(self) -> list[Variant]:
        probes = self._run.trials_by_variant(probes=True)
        waiting = (variant for variant in self._run.variants.values() if variant.awaits_tuning)
        return [x for x in waiting if any(p.outcome or not p.ended for p in probes[x.name])]

    def _choose_recipes(self) -> None:
        run, probes = self._run, self._run.trials_by_variant(probes=True)
        for variant in self._being_tuned():
            own = probes_in_order(probes[variant.name])
            # A recipe whose probe failed is unjudged, so the choice waits for a resume.
            is_ready = all(probe.ended and probe.status != "failed" for probe in own)
            if is_ready and (tuned := choose_recipe(run, variant.name, own)):
                self._journal.record(tuned)

    def _first_seeds_of_tuned(self) -> Iterator[Trial]:
        self._choose_recipes()
        run, first = self._run, range(self._run.spec.first_seeds)
        for variant in self._without_seeds():
            if not variant.awaits_tuning:
                yield from seed_trials(run, self._inputs, variant, first)

    def _without_seeds(self) -> list[Variant]:
        """The variants whose first seeds are yet to be asked for."""
        seeds = self._run.trials_by_variant()
        tuned = (x for x in self._run.variants.values() if not (x.awaits_tuning or seeds[x.name]))
        return [*tuned, *self._being_tuned()]

    def _next_round(self) -> list[Trial]:
        run = self._run
        if not awaits_round(run):
            return []
        self._compare()
        return [
            trial
            for name, index in next_round(run).items()
            for trial in seed_trials(run, self._inputs, run.variants[name], [index])
        ]

    def _expected_seeds(self) -> dict[str, int]:
        spec, variants = self._run.spec, self._run.variants.values()
        expected = {
            x.name: min(spec.max_seeds, x.comparison.seeds_needed or spec.max_seeds)
            for x in variants
            if spec.seeds is None and x.comparison.wants_seed and x.comparison.interval
        }
        return expected | {self._run.reference: max(expected.values(), default=0)}

    def _not_reused(self, trials: list[Trial]) -> list[Trial]:
        """Record the trials that other runs have trained, and return the rest.

        They go seed by seed, so that pairs finish early.
        """
        trials = sorted(trials, key=lambda trial: (trial.role != "probe", trial.seed))
        taken = self._reuser.take(trials, self._journal.folder) if self._reuser else {}
        if taken:
            # One event, so that an interruption cannot leave half of a round in the record.
            new = [x for x in trials if x.id in taken or x.id not in self._run.trials]
            self._journal.record(TrialsAdded(trials=[taken.get(x.id, x) for x in new]))
            self._compare()
        return [trial for trial in trials if trial.id not in taken]

    def _compare(self) -> None:
        run, found = self._run, comparisons(self._run, self._evidence).items()
        if changed := {k: x for k, x in found if x != run.variants[k].comparison}:
            self._journal.record(Compared(comparisons=changed))
