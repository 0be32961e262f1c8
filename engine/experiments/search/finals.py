"""A search's last stage: finalists and rivals train for the whole schedule, and are tested."""

from collections.abc import Iterable

from engine.experiments.inputs import RunInputs
from engine.experiments.networks import variant_of
from engine.experiments.search.domains import Domain
from engine.experiments.search.probing import rival_prefix
from engine.experiments.search.ranking import rank_run
from engine.experiments.study.evidence import EvidenceReader, comparisons
from engine.experiments.study.rounds import awaits_round, next_round
from engine.records.events import CandidateChanged, Compared, RivalChanged, VariantAdded
from engine.records.rival_studies import rival_studies
from engine.records.run import Comparison, Trial, Variant
from engine.records.selection import mean_scores
from engine.store.journal import Journal


class Finals:
    """Without rivals a finalist has one seed. With them, seeds are given as in a study."""

    def __init__(self, journal: Journal, inputs: RunInputs, domain: Domain) -> None:
        self._journal, self._run, self._inputs = journal, journal.run, inputs
        self._domain = domain
        self._evidence = EvidenceReader(journal.folder, journal.run)
        self._first_seeds = self._run.spec.first_seeds if self._run.rivals else 1
        self.have_begun = False

    def begin(self) -> list[Trial]:
        """Choose the finalists on validation data, and return the trials that are due."""
        run, self.have_begun = self._run, True
        finalists = self._finalists()
        rivals = [
            Variant(name=x.name, network=x.network, train=x.train) for x in run.rivals.values()
        ]
        for variant in finalists and finalists + rivals:
            if variant.name not in run.variants:
                self._journal.record(VariantAdded(variant=variant))
        self.compare()
        known = run.trials_by_variant()
        counts = {name: max(self._first_seeds, len(known[name])) for name in run.variants}
        seeds = ((name, place) for name, count in counts.items() for place in range(count))
        return [trial for trial in self._trials(seeds) if run.is_due(trial.id)]

    def ask(self) -> list[Trial]:
        """The next round of seeds, which is all that any verdict against any rival asks for."""
        studies = rival_studies(self._run)
        if not all(map(awaits_round, studies)):
            return []
        return self._trials(dict.fromkeys(x for each in studies for x in next_round(each).items()))

    def compare(self) -> None:
        run, trials = self._run, self._run.trials_by_variant()
        means = {x: mean_scores(trials[x], "test").get(run.metric.name) for x in run.variants}
        scores = {name: Comparison(score=mean) for name, mean in means.items()}
        if changed := {k: x for k, x in scores.items() if x != run.variants[k].comparison}:
            self._journal.record(Compared(comparisons=changed))
        for study in rival_studies(run):
            rival, found = run.rivals[study.reference], comparisons(study, self._evidence)
            if found != rival.comparisons:
                rival = rival.model_copy(update={"comparisons": found})
                self._journal.record(RivalChanged(rival=rival))

    def most_at_once(self) -> int:
        pending = sum(not trial.ended for trial in self._run.trials.values())
        return max(1, pending, len(self._run.variants))

    def epochs(self) -> tuple[float, float]:
        """The share of its epochs that is done, and the number expected before they begin."""
        run, finalists = self._run, len(self._run.spec.search.finalists)
        networks = finalists and finalists + len(run.rivals)
        expected = networks * self._first_seeds * run.spec.train.epochs
        if not self.have_begun:
            return 0.0, expected
        grouped = run.trials_by_variant()
        shares = [x.epochs_done / x.planned_epochs for name in run.variants for x in grouped[name]]
        return sum(shares) / len(shares) if shares else 1.0, expected

    def _finalists(self) -> list[Variant]:
        run, variants = self._run, []
        ranking = rank_run(run)
        holders = {role: ranking.holder(role) for role in run.spec.search.finalists}
        for holder in {found.id: found for found in holders.values() if found}.values():
            roles = [role for role, found in holders.items() if found is holder]
            if roles != holder.roles:
                chosen = holder.model_copy(update={"roles": roles})
                self._journal.record(CandidateChanged(candidate=chosen))
            name, network = f"{holder.id}-final", self._domain.network(holder)
            variants.append(variant_of(run.spec, name, network, candidate=holder.id))
        return variants

    def _trials(self, seeds: Iterable[tuple[str, int]]) -> list[Trial]:
        """Each of `seeds` is a variant's name, and a place among its seeds that counts from 0.

        The trials go seed by seed, so that pairs finish early.
        """
        run, trials = self._run, []
        for name, place in sorted(seeds, key=lambda pair: pair[1]):
            seed, role = run.spec.seed + place, "rival" if name in run.rivals else "finalist"
            config = self._inputs.config(run.spec, run.variants[name], role=role, seed=seed)
            trial_id = name + f"-seed{seed}" * bool(place)
            if name in run.rivals:
                trial_id = f"{rival_prefix(run, name)}-seed{seed}"
            trials.append(Trial.of(trial_id, name, config))
        return trials
