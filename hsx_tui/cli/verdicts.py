"""The `hsx verdicts` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from engine.base.errors import BadInput
from hsx_tui.cli.options import Json
from hsx_tui.cli.output import console, print_json, print_note
from hsx_tui.cli.results import Force


def verdicts(
    table: Annotated[
        Path,
        Argument(
            metavar="TABLE.csv",
            help="Columns variant, seed and score. NaN marks a seed that diverged.",
        ),
    ],
    margin: Annotated[
        float,
        Option(metavar="M", help="A difference within this, in the scores' unit, is equivalent."),
    ] = 1.0,
    against: Annotated[
        str | None,
        Option(metavar="NAME", help="The reference. Default: baseline, or else the first variant."),
    ] = None,
    max_seeds: Annotated[
        int, Option(metavar="N", help="The most seeds that you would train for a variant.")
    ] = 10,
    variant: Annotated[
        str | None, Option(metavar="COLUMN", help="The heading of the variants' column.")
    ] = None,
    seed: Annotated[
        str | None, Option(metavar="COLUMN", help="The heading of the seeds' column.")
    ] = None,
    score: Annotated[
        str | None, Option(metavar="COLUMN", help="The heading of the scores' column.")
    ] = None,
    lower_is_better: Annotated[
        bool | None,
        Option(
            "--lower-is-better/--higher-is-better",
            help="Needed unless the heading plainly names a score or an accuracy.",
            show_default=False,
        ),
    ] = None,
    to: Annotated[
        Path | None, Option(help="Also write the table for a paper: .tex, .md or .csv.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Judge the scores of any training code: better, worse, equivalent, or more seeds."""
    from engine.experiments.study.outside_scores import judge
    from engine.results.table_exports import outside_study
    from engine.results.table_exports.score_columns import is_surely_a_gain
    from engine.results.table_exports.score_file import read_scores

    given = {"variant": variant, "seed": seed, "score": score}
    file = read_scores(table, {role: name for role, name in given.items() if name is not None})
    if lower_is_better is None and not is_surely_a_gain(file.headings["score"]):
        raise BadInput(
            f"{table}: the heading '{file.headings['score']}' does not say that higher is better; "
            "add --lower-is-better for an error or a loss, or else --higher-is-better"
        )
    lower_is_better = bool(lower_is_better)
    judged = judge(file.scores, margin, max_seeds, against, lower_is_better)
    summary = outside_study.summarise_scores(file, judged, margin, lower_is_better)
    steps = outside_study.next_steps(summary, max_seeds)
    if to:
        from engine.results.export import export_scores

        if to.exists() and to.samefile(table):
            raise BadInput(f"--to {to} would replace the scores themselves; choose another name")
        print_note(export_scores(summary, to, force=force))
    if as_json:
        rules = {"margin": margin, "max_seeds": max_seeds, "lower_is_better": lower_is_better}
        variants, notes = outside_study.variant_documents(summary), [*summary.coverage, *steps]
        read = {"against": summary.reference, "columns": file.headings}
        print_json({**read, **rules, "variants": variants, "notes": notes})
    else:
        from hsx_tui.views.verdicts import verdicts_view

        reading = outside_study.reading_note(file, lower_is_better)
        console().print(verdicts_view(summary, margin, reading, steps))
