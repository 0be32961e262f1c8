"""A study's result in words."""

from engine.base.text import counted
from engine.records.collapses import suspect_trials
from engine.records.run import BASELINE, Run, Variant


def conclusion(run: Run) -> str:
    """State the study's result in one sentence."""
    sentence = _result(run)
    lost = [trial for trial in run.trials.values() if trial.status in ("failed", "diverged")]
    if lost and len(lost) < len(run.trials):
        sentence += f" (not counting {counted(len(lost), 'trial')} that diverged or failed)"
    if suspects := suspect_trials(run):
        trials = [run.trials[name] for name in suspects]
        named = ", ".join(f"{trial.variant} seed {trial.seed}" for trial in trials[:3])
        sentence += f"; but {_doubt(run)} ({named}{', ...' * (len(trials) > 3)})"
    if any(not trial.ended for trial in run.trials.values()) and _any_score(run):
        return f"So far, {sentence}."
    starts_with_a_name = sentence.startswith(tuple(run.variants))
    return (sentence if starts_with_a_name else sentence[0].upper() + sentence[1:]) + "."


def headline(run: Run) -> str:
    """State the study's result in a few words, for the list of runs."""
    return ", ".join(filter(None, [_short_result(run), _doubt(run)]))


def _doubt(run: Run) -> str:
    outcomes = [run.trials[name].outcome for name in suspect_trials(run)]
    constant = sum(outcome.only_class is not None for outcome in outcomes if outcome)
    counts = {"collapsed": len(outcomes) - constant, "predicted only one class": constant}
    return " and ".join(f"{counted(n, 'trial')} {what}" for what, n in counts.items() if n)


def _short_result(run: Run) -> str:
    if not _any_score(run):
        return ""
    better, worse = _with_verdict(run, "better"), _with_verdict(run, "worse")
    if better:
        return f"{better[0].name} {better[0].comparison.delta:+.2f}, better"
    score = run.variants[BASELINE].comparison.score
    words = "no baseline" if score is None else f"baseline {score:.2f}%"
    counts = {"worse": len(worse), "unstable": len(_with_verdict(run, "unstable"))}
    if any(counts.values()):
        return ", ".join([words, *(f"{n} {verdict}" for verdict, n in counts.items() if n)])
    return f"{words}, inconclusive" if _with_verdict(run, "inconclusive") else words


def _result(run: Run) -> str:
    if not _any_score(run):
        return "no trial has finished" + (" yet" if run.live else "")
    score = run.variants[BASELINE].comparison.score
    if score is None:
        return "the baseline has no finished trial to compare with"
    if len(run.variants) == 1:
        seeds = sum(trial.status == "finished" for trial in run.trials.values())
        over = f"over {counted(seeds, 'seed')}"
        return f"the baseline reaches {score:.2f}% test {run.metric.label} {over}"

    baseline = f"the baseline's {score:.2f}%"
    better, worse = _with_verdict(run, "better"), _with_verdict(run, "worse")
    open_ones = _with_verdict(run, "inconclusive")
    if better:
        gain = f"{better[0].comparison.delta:.2f} points"
        others = f", and {_names(better[1:])} also better" if better[1:] else ""
        return f"{better[0].name} beats {baseline} by {gain}{others}"
    lost = {"worse": worse, "unstable": _with_verdict(run, "unstable")}
    if faults := [f"{_names(found)} {verdict}" for verdict, found in lost.items() if found]:
        return f"no variant is shown to beat {baseline}, and {' and '.join(faults)}"
    if not open_ones:
        return f"one seed cannot tell a variant from {baseline}, so add seeds for a verdict"
    nearest = min(open_ones, key=lambda variant: variant.comparison.seeds_needed or float("inf"))
    needed = nearest.comparison.seeds_needed
    outlook = (
        f"about {needed} seeds would settle {nearest.name}"
        if needed
        else "the differences are too small for even 1,000 seeds to settle"
    )
    return f"no variant differs from {baseline} by more than seed noise; {outlook}"


def _any_score(run: Run) -> bool:
    return any(variant.comparison.score is not None for variant in run.variants.values())


def _with_verdict(run: Run, verdict: str) -> list[Variant]:
    """The variants that have this verdict, with the largest difference first."""
    found = [variant for variant in run.variants.values() if variant.comparison.verdict == verdict]
    return sorted(found, key=lambda variant: -abs(variant.comparison.delta or 0))


def _names(variants: list[Variant]) -> str:
    if len(variants) > 2:
        return f"{len(variants)} variants are"
    return " and ".join(each.name for each in variants) + (" is" if len(variants) == 1 else " are")
