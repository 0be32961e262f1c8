"""A study's result in words."""

from engine.base.text import counted, listed
from engine.records.collapses import suspect_trials
from engine.records.folds import fold_count
from engine.records.guessing import (
    guess_warning,
    no_better_than_guess,
)
from engine.records.run import Run, Variant
from engine.records.score_text import (
    difference_text,
    in_metric,
    margin_text,
    name_suffix,
    named_score,
    score_text,
)
from engine.spec.runtimes import INT8
from engine.spec.sections import BASELINE, FIRST_SEEDS


def conclusion(run: Run) -> str:
    """State the study's result in one sentence."""
    sentence = "in int8, " * (run.spec.runtime == INT8 and _any_score(run)) + _result(run)
    tested = run.data.class_counts.get("test", []) if run.data else []
    if 0 in tested and _any_score(run):
        sentence += f" (the test set lacks {tested.count(0):,} of the {len(tested):,} classes)"
    lost = [trial for trial in run.trials.values() if trial.is_lost]
    if lost and len(lost) < len(run.trials):
        sentence += f" (not counting {counted(len(lost), 'trial')} that diverged or failed)"
    doubts = [guess_warning(run)]
    if suspects := suspect_trials(run):
        trials = [run.trials[name] for name in suspects]
        named = ", ".join(f"{trial.variant} seed {trial.seed}" for trial in trials[:3])
        doubts.append(f"{_doubt(run)} ({named}{', ...' * (len(trials) > 3)})")
    if any(doubts):
        sentence += f"; but {', and '.join(filter(None, doubts))}"
    if (run.live or any(not trial.ended for trial in run.trials.values())) and _any_score(run):
        return f"So far, {sentence}."
    starts_with_a_name = sentence.startswith(tuple(run.variants))
    return (sentence if starts_with_a_name else sentence[0].upper() + sentence[1:]) + "."


def headline(run: Run) -> str:
    """State the study's result in a few words, for the list of runs."""
    weak = len(no_better_than_guess(run))
    guessing = f"{weak} " * (len(run.variants) > 1) + "no better than guessing"
    return ", ".join(
        filter(
            None,
            [
                _short_result(run),
                "int8" * (run.spec.runtime == INT8 and _any_score(run)),
                guessing * bool(weak),
                _doubt(run),
            ],
        )
    )


def _doubt(run: Run) -> str:
    outcomes = [run.trials[name].outcome for name in suspect_trials(run)]
    constant = sum(outcome.only_class is not None for outcome in outcomes if outcome)
    counts = {"collapsed": len(outcomes) - constant, "predicted only one class": constant}
    return " and ".join(f"{counted(n, 'trial')} {what}" for what, n in counts.items() if n)


def _short_result(run: Run) -> str:
    if not _any_score(run):
        return ""
    if run.variants[run.reference].untrained:
        return "untrained, so only latency counts"
    if better := _with_verdict(run, "better"):
        delta = difference_text(run.metric, better[0].comparison.delta or 0)
        return f"{better[0].name} {delta}{name_suffix(run.metric)}, better"
    score = run.variants[run.reference].comparison.score
    words = (
        f"no {run.reference}"
        if score is None
        else f"{run.reference} {named_score(run.metric, score)}"
    )
    counts = {each: len(_with_verdict(run, each)) for each in ("worse", "unstable", "equivalent")}
    if any(counts.values()):
        return ", ".join([words, *(f"{n} {verdict}" for verdict, n in counts.items() if n)])
    return f"{words}, inconclusive" if _with_verdict(run, "inconclusive") else words


def _result(run: Run) -> str:
    if not _any_score(run):
        if any(variant.awaits_tuning for variant in run.variants.values()) and run.live:
            return "the variants are being tuned"
        return "no trial has finished" + (" yet" if run.live else "")
    name = "the " * (run.reference == BASELINE) + run.reference
    score = run.variants[run.reference].comparison.score
    if score is None:
        return f"{name} has no finished trial to compare with"
    if part := run.variants[run.reference].untrained:
        return f"{part} is untrained in {name}, so the scores are chance and only latency counts"
    if len(run.variants) == 1:
        seeds = sum(trial.outcome is not None for trial in run.trials_by_variant()[BASELINE])
        tested = f"{score_text(run.metric, score)} test {run.metric.label}"
        folds = f" of {fold_count(run)} folds" * (fold_count(run) > 1)
        return f"{name} reaches {tested} over {counted(seeds, 'seed')}{folds}"

    noun = "finalist" if run.spec.kind == "search" else "variant"
    reference = f"{name}'s {named_score(run.metric, score)}"
    better, open_ones = _with_verdict(run, "better"), _with_verdict(run, "inconclusive")
    words = {"worse": "worse", "unstable": "unstable"}
    words["equivalent"] = f"equivalent within {margin_text(run.metric, run.spec.margin)}"
    rest = [f"{_names(x, noun)} {words[key]}" for key in words if (x := _with_verdict(run, key))]
    if not (better or rest or open_ones) and any(x.untrained for x in run.variants.values()):
        return f"{name} reaches {named_score(run.metric, score)}, and no variant has a verdict"
    if not better and not rest:
        return _nothing_settled(open_ones, reference, noun)
    rest += [f"{_names(open_ones, noun)} inconclusive"] if open_ones else []
    if not better:
        return f"no {noun} is shown to beat {reference}, and {listed(rest)}"
    best, trials = better[0].comparison, run.trials_by_variant()
    unit = run.metric.unit if run.metric.is_time else "points"
    gain = run.metric.format(abs(best.delta or 0)) + f" {unit}" * bool(run.metric.unit)
    if any(len(trials[each]) != best.pairs for each in (better[0].name, run.reference)):
        # The means are over other seeds than the difference, so the figures would not add up.
        gain += in_metric(run.metric)
        reference, gain = name, f"{gain} on the {best.pairs} seeds that they share"
    others = f", and {_names(better[1:], noun)} also better" if better[1:] else ""
    return f"{better[0].name} beats {reference} by {gain}{others}" + f"; {listed(rest)}" * bool(
        rest
    )


def _nothing_settled(open_ones: list[Variant], reference: str, noun: str) -> str:
    judged = [variant for variant in open_ones if variant.comparison.interval]
    if not open_ones:
        return f"one seed cannot tell a {noun} from {reference}, so add seeds for a verdict"
    if not judged:
        return f"it takes {FIRST_SEEDS} seeds to tell a {noun} from {reference}"
    nearest = min(judged, key=lambda variant: variant.comparison.seeds_needed or float("inf"))
    if needed := nearest.comparison.seeds_needed:
        outlook = f"about {needed} seeds would settle {nearest.name}"
    elif any(variant.comparison.test_set_limits for variant in judged):
        outlook = "the test set is too small for more seeds to settle them"
    else:
        outlook = "even 1,000 seeds are unlikely to settle one, without more test data"
    noise = "seed noise" if nearest.comparison.covers == "seeds" else "noise"
    return f"no {noun} differs from {reference} by more than {noise}; {outlook}"


def _any_score(run: Run) -> bool:
    return any(variant.comparison.score is not None for variant in run.variants.values())


def _with_verdict(run: Run, verdict: str) -> list[Variant]:
    """The variants that have this verdict, with the largest difference first."""
    found = [variant for variant in run.variants.values() if variant.comparison.verdict == verdict]
    return sorted(found, key=lambda variant: -abs(variant.comparison.delta or 0))


def _names(variants: list[Variant], noun: str) -> str:
    if len(variants) > 2:
        return f"{len(variants)} {noun}s are"
    return " and ".join(each.name for each in variants) + (" is" if len(variants) == 1 else " are")
