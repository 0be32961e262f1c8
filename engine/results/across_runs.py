"""Verdicts on the variants of several studies, against one variant of any of them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from engine.base.text import counted, listed
from engine.experiments.study.evidence import EvidenceReader, rules_of
from engine.experiments.study.statistics import Evidence, compare
from engine.records.folds import fold_count
from engine.records.identity import trial_key
from engine.records.run import Comparison, Run, Trial
from engine.records.score_text import (
    in_metric,
    margin_text,
)
from engine.results.same_data import same_test_data, same_test_order
from engine.results.study import variant_row
from engine.results.tables import Row
from engine.spec.runtimes import INT8
from engine.spec.sections import FIRST_SEEDS


@dataclass(frozen=True, eq=False)
class Member:
    """One variant of one run."""

    run_name: str
    run: Run
    variant: str
    trials: list[Trial]
    reader: EvidenceReader

    @property
    def name(self) -> str:
        return f"{self.run_name}: {self.variant}"

    def identities(self) -> set[Hashable]:
        """A trial that was reused, or trained again to the same numbers, is one trial."""
        return {
            (
                trial_key(trial.config, environment="") if trial.config else trial.seed,
                tuple(trial.losses),
                trial.outcome and trial.outcome.test[self.run.metric.name],
            )
            for trial in self.trials
            if _has_result(trial)
        }


@dataclass(frozen=True)
class Verdicts:
    rows: list[Row] = field(default_factory=list)
    """As in a study's table. `remark` says why a row has no verdict, or how it was made."""
    reference: Member | None = None
    notes: list[str] = field(default_factory=list)


def members_of(runs: Mapping[str, Run], readers: Mapping[str, EvidenceReader]) -> list[Member]:
    """List every variant with the trials that it has now. Both mappings go by the runs' names."""
    return [
        Member(name, run, variant, trials, readers[name])
        for name, run in runs.items()
        for variant, trials in run.trials_by_variant().items()
        if variant in run.variants
    ]


def verdicts_across(members: Sequence[Member], chosen: str | None = None) -> Verdicts:
    """Compare with the member called `chosen`, or else with the first study's own reference."""
    own_references = (x for x in members if x.variant == x.run.reference and x.identities())
    reference = next((x for x in members if x.name == chosen), None) or next(own_references, None)
    remarks = {x.name: why for x in members if (why := _obstacle(x, reference))}
    judged: dict[str, Row] = {}
    if reference and reference.name not in remarks:
        others = [x for x in members if x.name not in remarks and x is not reference]
        judged = _judged([reference, *others], remarks)
    rows = [
        (judged.get(x.name) or _row(x, x.trials, None)) | {"remark": remarks.get(x.name, "")}
        for x in members
    ]
    compared = [x for x in members if x.name in judged]
    return Verdicts(rows, reference, _notes(reference, compared) if reference and judged else [])


def _obstacle(member: Member, reference: Member | None) -> str:
    run = member.run
    if run.spec.kind != "study":
        return "its search has its verdicts" if run.rivals else "a search's finalist has one seed"
    if not member.identities():
        return "no finished seed"
    if reference is None or not _seeds(reference.trials) or reference.run.spec.kind != "study":
        return "the reference has no seeds to pair"
    if run.variants[member.variant].untrained:
        return "untrained, so its scores are chance"
    if reference.run.variants[reference.variant].untrained:
        return "the reference is untrained"
    if run.metric.name != reference.run.metric.name:
        return f"scored by {run.metric.label}"
    if run is not reference.run and not (same := same_test_data(run, reference.run)):
        return (
            "other test data" if same is False else "test data may differ: its record cannot tell"
        )
    return ""


def _judged(members: list[Member], remarks: dict[str, str]) -> dict[str, Row]:
    """Make the rows of those that can be paired with the first, and add to the remarks."""
    reference = members[0]
    groups = _sharing_trials(members)
    trials = {group[0].name: _by_seed(group) for group in groups}
    shared = _seeds([trial for _, trial in trials[reference.name]])
    evidence = {}
    for first, *twins in groups:
        remarks |= {twin.name: f"same trials as {first.name}" for twin in twins}
        if shared.isdisjoint(trial.seed for _, trial in trials[first.name]):
            remarks[first.name] = "no seed in common"
        else:
            evidence[first.name] = _evidence(trials[first.name], reference.run)
    found, rows = compare(evidence, reference.name, rules_of(reference.run)), {}
    for member in (each for each in members if each.name in found):
        comparison, own = found[member.name], trials[member.name]
        rows[member.name] = _row(member, [trial for _, trial in own], comparison)
        borrowed = [owner.name for owner, _ in own if owner is not member]
        words = ["the reference" if member is reference else _caveat(comparison)]
        if borrowed:
            words.append(f"with {counted(len(borrowed), 'seed')} of {listed(sorted({*borrowed}))}")
        remarks[member.name] = "; ".join(filter(None, words))
    return rows


def _sharing_trials(members: list[Member]) -> list[list[Member]]:
    """Group the variants that have a trial in common, as they are one variant in several runs.

    Counted apart, they would shrink the pooled variance and add to the number of comparisons.
    """
    groups: list[tuple[list[Member], set[Hashable]]] = []
    for member in members:
        own = member.identities()
        linked = [
            (group, known)
            for group, known in groups
            if own & known and all(each.run is not member.run for each in group)
        ]
        if not linked:
            groups.append(([member], own))
            continue
        (first, known), *rest = linked
        first += [member, *(each for group, _ in rest for each in group)]
        known.update(own, *(theirs for _, theirs in rest))
        groups = [each for each in groups if each not in rest]
    return [group for group, _ in groups]


def _by_seed(group: list[Member]) -> list[tuple[Member, Trial]]:
    """Take each seed once, from the first run in which it has given a result."""
    found: dict[int, tuple[Member, Trial]] = {}
    for member in group:
        for trial in filter(_has_result, member.trials):
            found.setdefault(trial.seed, (member, trial))
    return list(found.values())


def _evidence(trials: list[tuple[Member, Trial]], reference: Run) -> Evidence:
    parts = []
    for owner, trial in trials:
        part = owner.reader.of([trial])
        is_aligned = owner.run is reference or same_test_order(owner.run, reference)
        parts.append(part if is_aligned else replace(part, units={}))
    return Evidence(
        {seed: score for part in parts for seed, score in part.scores.items()},
        sum(part.diverged for part in parts),
        {seed: units for part in parts for seed, units in part.units.items()},
        is_fixed=all(part.is_fixed for part in parts),
        is_chance=any(part.is_chance for part in parts),
    )


def _has_result(trial: Trial) -> bool:
    return trial.outcome is not None or trial.status == "diverged"


def _seeds(trials: list[Trial]) -> set[int]:
    return {trial.seed for trial in trials if trial.outcome}


def _row(member: Member, trials: list[Trial], comparison: Comparison | None) -> Row:
    """Without a comparison, the row has the variant's own scores and no difference."""
    variant = member.run.variants[member.variant]
    comparison = comparison or Comparison(score=variant.comparison.score)
    variants = {member.variant: variant.model_copy(update={"comparison": comparison})}
    row = variant_row(member.run.model_copy(update={"variants": variants}), member.variant, trials)
    return row | {"variant": member.name, "test": row.get(member.run.metric.name)}


def _caveat(comparison: Comparison) -> str:
    if comparison.verdict == "unstable":
        return "it diverged"
    if comparison.interval is None:
        return f"{counted(comparison.pairs, 'seed')} in common, and a verdict takes {FIRST_SEEDS}"
    if comparison.covers == "seeds":
        return "covers seed noise only, as its predictions cannot be paired example by example"
    if comparison.test_set_limits:
        return "test set is the limit"
    return f"needs ~{comparison.seeds_needed} seeds" * bool(comparison.seeds_needed)


def _notes(reference: Member, compared: list[Member]) -> list[str]:
    metric, margin = reference.run.metric, reference.run.spec.margin
    notes = [
        "Intervals hold together at 95% for a reference that was not picked for its test score. "
        f"Equivalent means within {margin_text(metric, margin)}{in_metric(metric)}."
    ]
    sizes = {member.run.data.counts["val"] for member in compared if member.run.data}
    if any(fold_count(member.run) > 1 for member in compared):
        notes.append("With folds, they do not cover the draw of the training sets.")
    if quantised := sorted({x.run_name for x in compared if x.run.spec.runtime == INT8}):
        notes.append(f"The scores of {listed(quantised)} are the int8 network's.")
    return notes + ["The runs have different validation sets."] * (len(sizes) > 1)
