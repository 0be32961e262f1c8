"""The `hsx score` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from engine.base.errors import BadInput
from engine.base.text import counted
from hsx_tui.cli.options import Json
from hsx_tui.cli.output import console, print_json, print_note


def score(
    predictions: Annotated[
        Path, Argument(help="A file or folder of probabilities (.csv, .npy) or of labels.")
    ],
    labels: Annotated[Path, Argument(help="A file or folder of true labels, in any format.")],
    window: Annotated[int, Option(min=1, help="Smooth over this many predicted frames.")] = 1,
    causal: Annotated[bool, Option("--causal", help="Smooth over past frames only.")] = False,
    background: Annotated[
        str | None,
        Option(help="A phase that forms no segments. By default, one called 'background'."),
    ] = None,
    fps: Annotated[
        float | None, Option(help="The predictions' frame rate, for labels and errors in seconds.")
    ] = None,
    label_fps: Annotated[
        float | None, Option(help="The rate at which the labels count frames, if it differs.")
    ] = None,
    tier: Annotated[
        list[str] | None, Option(help="A tier to read, where a file has several. Repeatable.")
    ] = None,
    subject: Annotated[
        list[str] | None, Option(help="A subject to read, where a file has several. Repeatable.")
    ] = None,
    column: Annotated[
        str | None, Option(help="The column of a label table that holds the phases.")
    ] = None,
    ignore: Annotated[list[str] | None, Option(help="A phase to leave out. Repeatable.")] = None,
    priority: Annotated[
        list[str] | None, Option(help="Where phases overlap, the first given wins. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score any model's phase predictions: overall, by phase and by video."""
    from engine.data.labels.choices import LabelChoices
    from engine.phases.decoders import Decoder
    from engine.phases.per_phase import per_phase
    from engine.results.scoring import Scoring, score_files
    from engine.results.video_tables import phase_table, spread_table, video_table
    from hsx_tui.views.phase_scores import confusion_table, fitted, per_phase_table, scores_table

    if any(rate is not None and not 0 < rate <= 10_000 for rate in (fps, label_fps)):
        raise BadInput("--fps and --label-fps are frames a second; give one above 0, up to 10,000")
    decoder = Decoder.smoothing(window, causal)
    choices = LabelChoices(tier or (), subject or (), column, ignore or (), priority or ())
    scored = score_files(
        predictions, labels, Scoring(decoder, background, fps, label_fps, choices=choices)
    )
    for note in scored.notes:
        print_note(note)

    scores = scored.scores
    if as_json:
        by_phase = dict(zip(scored.phases, map(asdict, per_phase(scored.confusion)), strict=True))
        pooled = {"phases": by_phase, "confusion": scored.confusion}
        print_json(scores | pooled | scored.by_video.document())
        return
    videos = counted(scored.videos, "video")
    console().print(scores_table(scores, f"Scores (%) of {videos}, {decoder.describe(fps)}"))
    for table in (spread_table, phase_table, video_table):
        console().print("", fitted(table(scored.by_video), console().width))
    console().print("", per_phase_table(scored.phases, scored.confusion, "pooled frames"))
    console().print("", confusion_table(scored.confusion))
