"""Scores from other training code, with their verdicts, in the shape of a study's results."""

import math
from collections.abc import Mapping
from statistics import stdev

from engine.base.text import listed
from engine.records.run import Comparison
from engine.results.table_exports.flat_tables import flat_table
from engine.results.table_exports.score_file import ScoreFile
from engine.results.table_exports.summary import Summary, tally
from engine.results.tables import Row, Table
from engine.spec.sections import FIRST_SEEDS


def summarise_scores(
    file: ScoreFile, judged: Mapping[str, Comparison], margin: float, lower_is_better: bool
) -> Summary:
    rows = [_row(name, file.scores[name], found) for name, found in judged.items()]
    reference = rows[0]["variant"]
    coverage = (
        "Intervals cover seed noise only, not the draw of the test set, and hold together at 95% "
        f"however seeds are added. Equivalent means within {margin:g} of {reference}."
    )
    # Scores may have any unit, so the reference's keeps four significant digits.
    size = next((abs(row["test"]) for row in rows if row["test"]), 1)
    digits = min(max(2, 3 - math.floor(math.log10(size))), 12)
    return Summary(rows, reference, file.headings["score"], [coverage], "", lower_is_better, digits)


def reading_note(file: ScoreFile, lower_is_better: bool) -> str:
    columns = listed([f"{role}s from '{heading}'" for role, heading in file.headings.items()])
    return f"Read {columns}; {'lower' if lower_is_better else 'higher'} is better."


def _row(name: str, scores: Mapping[int | str, float], found: Comparison) -> Row:
    finite = {seed: score for seed, score in scores.items() if math.isfinite(score)}
    diverged = len(scores) - len(finite)
    low, high = found.interval or (None, None)
    return found.model_dump(exclude={"any_stopping", "test_set_limits"}) | {
        "variant": name,
        "label": name,
        "seeds": len(finite),
        "planned": len(scores),
        "scores": finite,
        "test": found.score,
        "sd": stdev(finite.values()) if len(finite) > 1 else None,
        "low": low,
        "high": high,
        "verdict_text": found.verdict or "one seed" * (found.pairs == 1),
        "diverged": diverged,
        "lost": tally(["diverged"] * diverged, len(scores)),
    }


def flat_scores(summary: Summary) -> Table:
    keys = ["variant", "seeds", "score", "delta", "low", "high", "verdict", "sd"]
    return flat_table([*keys, "diverged", "wants_seed", "seeds_needed"], summary.rows)


def variant_documents(summary: Summary) -> list[Row]:
    keys = ["score", "sd", "seeds", "diverged", "delta", "interval", "verdict", "pairs"]
    keys += ["wants_seed", "seeds_needed", "covers"]
    return [{"name": row["variant"]} | {key: row[key] for key in keys} for row in summary.rows]


def next_steps(summary: Summary, max_seeds: int) -> list[str]:
    """Say which variants want another seed, and why the other open ones do not."""
    unsettled = [row for row in summary.rows[1:] if row["verdict"] in (None, "inconclusive")]
    steps = ["No variant wants another seed."]
    if wanting := [row["variant"] for row in unsettled if row["wants_seed"]]:
        steps = [f"Train another seed of {listed(wanting)}; {summary.reference} needs it too."]
    if unpaired := [row["variant"] for row in summary.rows[1:] if row["pairs"] < row["seeds"]]:
        steps.append(f"Seeds of {listed(unpaired)} count only where {summary.reference} has them.")
    if any(row["pairs"] < FIRST_SEEDS for row in unsettled):
        steps.append(f"An interval takes {FIRST_SEEDS} seeds shared with {summary.reference}.")
    if judged := [row for row in unsettled if row["interval"]]:
        needed = ", ".join(f"{x['variant']} {x['seeds_needed'] or 'over 1,000'}" for x in judged)
        steps.append(f"Seeds to settle, about: {needed}.")
    if hopeless := [row["variant"] for row in judged if not row["wants_seed"]]:
        steps.append(f"{max_seeds} seeds (--max-seeds) are too few for {listed(hopeless)}.")
    return steps
