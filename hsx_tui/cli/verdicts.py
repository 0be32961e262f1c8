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
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="The scores are errors or losses.")
    ] = False,
    to: Annotated[
        Path | None, Option(help="Also write the table for a paper: .tex, .md or .csv.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Judge the scores of any training code: better, worse, equivalent, or more seeds."""
    from engine.experiments.study.outside_scores import judge
    from engine.results.table_exports import outside_study
    from engine.results.table_exports.score_file import read_scores

    file = read_scores(table)
    if file.names_a_loss and not lower_is_better:
        raise BadInput(
            f"{table}: '{file.heading}' seems to be an error or a loss; add --lower-is-better, or "
            "head the column 'score' if higher is better"
        )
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
        print_json({"against": summary.reference, **rules, "variants": variants, "notes": notes})
    else:
        from hsx_tui.views.verdicts import verdicts_view

        console().print(verdicts_view(summary, margin, steps))
