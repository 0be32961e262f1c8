"""Where each variant of a study stands: being tuned, getting seeds, or stopped and why."""

from collections.abc import Sequence

from rich.text import Text

from engine.experiments.study.tuning import probe_score, probes_in_order, tuned_values
from engine.records.folds import fold_count
from engine.records.guessing import (
    guess_score,
    guess_text,
    no_better_than_guess,
)
from engine.records.run import Run, Trial, Variant
from engine.records.score_text import (
    score_text,
)
from engine.results.tuning import choices, chosen_edges, chosen_text, values_text
from engine.spec.runtimes import INT8
from hsx_tui.views.text import plain


def gets_seeds(run: Run, variant: Variant, trials: Sequence[Trial]) -> bool:
    """Whether seeds are under way, or the next round will bring one."""
    if not run.live or any(not trial.ended for trial in trials):
        return run.live
    has_failed = any(trial.status == "failed" for trial in trials)
    is_open = run.spec.seeds is None and variant.comparison.wants_seed
    return is_open and bool(trials) and not has_failed


def standing(run: Run, variant: Variant, trials: Sequence[Trial], probes: Sequence[Trial]) -> Text:
    """Say in a few words what a variant is doing, or why it has no verdict."""
    comparison = variant.comparison
    if variant.awaits_tuning:
        if any(probe.status == "failed" for probe in probes):
            return Text("a probe failed", "red")
        if probes and all(probe.status == "diverged" for probe in probes):
            return Text("every probe diverged", "red")
        ended = sum(probe.ended for probe in probes)
        return Text(f"tuning, {ended}/{len(variant.recipes)} probes", "cyan" if run.live else "")
    if gets_seeds(run, variant, trials):
        is_first = len(trials) <= run.spec.first_seeds and not all(x.ended for x in trials)
        if is_first and all(trial.status != "running" for trial in trials):
            return Text("queued", "dim")
        return Text("training" if is_first else "adding seeds", "cyan")
    if failed := sum(trial.status == "failed" for trial in trials):
        return Text(f"{failed} of {len(trials)} failed", "red")
    diverged = sum(trial.status == "diverged" for trial in trials)
    if diverged and comparison.delta is None:  # With a difference, its bar has the verdict.
        verdict = "unstable, " * (comparison.verdict == "unstable")
        return Text(f"✗ {verdict}{diverged} of {len(trials)} diverged", "red")
    if variant.untrained:
        return Text("untrained", "yellow")
    if comparison.verdict != "inconclusive" or comparison.interval is None:
        return Text()
    if comparison.test_set_limits:
        return Text("test set is the limit", "yellow")
    needed = comparison.seeds_needed
    return Text(f"needs ~{needed} seeds" if needed else "needs over 1,000 seeds")


def chosen_values(variant: Variant) -> Text:
    """The values that tuning chose, marked if one lies at the edge of its list."""
    if variant.tuning is None or variant.awaits_tuning:
        return Text()
    chosen = plain(chosen_text(variant))
    return chosen.append(" ! edge", "yellow") if chosen_edges(variant) else chosen


def probe_values(run: Run, probe: Trial) -> str:
    variant = run.variants[probe.variant]
    return values_text(tuned_values(variant, probe.config.train)) if probe.config else probe.id


def yardsticks(run: Run) -> list[str]:
    """Short facts that put the scores in their place, with the most needed first."""
    facts = ["test scores are int8's"] * (run.spec.runtime == INT8)
    if (guess := guess_score(run)) is not None:
        facts.append(f"{guess_text(run)}: {score_text(run.metric, guess)}")
    return facts + [f"a seed pools {fold_count(run)} folds"] * (fold_count(run) > 1)


def standing_line(
    run: Run, variant: Variant, trials: Sequence[Trial], probes: Sequence[Trial]
) -> Text:
    """Say the same in full, with the probes' scores or what came of them."""
    parts = [standing(run, variant, trials, probes)]
    if variant.name in no_better_than_guess(run):
        parts.insert(0, Text("no better than guessing", "bold red"))
    if variant.awaits_tuning:
        for probe in probes_in_order(list(probes)):
            result = (
                score_text(run.metric, probe_score(run, probe)) if probe.outcome else probe.status
            )
            parts.append(plain(f"{probe_values(run, probe)} {result}"))
    elif variant.tuning:
        parts.append(plain(f"chose {chosen_text(variant)}"))
        has_several = len(choices(variant)) > 1
        for key, value, side in chosen_edges(variant):
            which = f"{key} " * (len(variant.tuning.keys) > 1)
            parts[-1].append(f", {f'{value} is ' * has_several}the {side} {which}tried", "yellow")
    told = Text("; ").join(filter(None, parts))
    name = plain(f"{variant.name}: " if told else "", "dim")
    return Text.assemble(name, told, no_wrap=True, overflow="ellipsis")
