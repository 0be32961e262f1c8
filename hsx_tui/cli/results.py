"""Commands that write predictions, exports and reports."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from engine.base.child import in_child
from engine.base.errors import BadInput
from hsx_tui.cli.options import Json, RunName, Runs, locate
from hsx_tui.cli.output import print_json, print_note

if TYPE_CHECKING:
    from engine.results.choice import Choice
    from engine.store.folder import RunFolder

VariantOption = Annotated[
    str | None, Option(help="A study's variant. Default: the best on validation.")
]
CandidateOption = Annotated[str | None, Option(metavar="ID", help="A search's candidate.")]
Force = Annotated[bool, Option("--force", help="Replace files that exist.")]


def predict(
    run: RunName,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Images, videos or folders.")],
    to: Annotated[
        Path | None,
        Option(
            help="A .csv file. For videos also a folder, to get a file for each, "
            "or a .mp4 file, to get one video with its timeline."
        ),
    ] = None,
    variant: VariantOption = None,
    candidate: CandidateOption = None,
    decoder: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For video: raw, centred_w8, causal_w8 (any window) or viterbi. "
            "Default: the best on validation.",
        ),
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:1.")] = "auto",
    force: Force = False,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Classify new images, or segment new videos into phases. Prints CSV."""
    from engine.results.choice import choose
    from engine.results.export import check_destination, save
    from engine.results.new_files import gather_files
    from engine.results.predictions import predictions_table
    from engine.results.table_exports.table_files import to_csv
    from engine.store.reading import load_run
    from engine.system.devices import roomiest_device

    folder = locate(run, runs)
    choice = choose(folder, load_run(folder), variant or candidate)
    video = choice.spec.is_video
    if decoder is not None:
        from engine.phases.decoders import Decoder

        if not video:
            raise BadInput(f"--decoder is for video, but run {folder.id} learnt from images")
        decoder = Decoder.named(decoder).name
    files = gather_files(files, video=video, features=choice.spec.reads_features)
    movie = to if to and _asks_for_video(to, files, choice) else None
    targets = [movie] if movie else _targets(to, files, video=video)
    for target in targets:
        check_destination(target, force=force)
    decoder = decoder or (choice.trial.phases.decoder if choice.trial.phases else None)
    print_note(f"predicting with {choice.describe()}" + (f" and decoder {decoder}" * video))
    found = _predict(choice, files, roomiest_device(device), decoder)

    if movie:
        from engine.results.timeline_video import write_timeline_video

        print_note(f"writing {movie}")
        write_timeline_video(found[0], choice.data.classes, movie, choice.data.pixel_range)
    else:
        parts = [found] if len(targets) == 1 else [[each] for each in found]
        for target, part in zip(targets, parts, strict=False):
            save(target, to_csv(predictions_table(part)).encode())
    if as_json:
        print_json([asdict(each) for each in found])
    elif to:
        print_note(f"wrote {to}")
    else:
        print(to_csv(predictions_table(found)), end="")


def export(
    run: RunName,
    to: Annotated[
        Path,
        Option(
            help="Weights (.safetensors, .onnx), PyTorch code (.py), a genome (.json), "
            "the spec (.toml), or the results (.csv, .md, .tex)."
        ),
    ],
    others: Annotated[
        list[str] | None,
        Argument(metavar="RUN", help="More studies, for a table with a column for each."),
    ] = None,
    variant: VariantOption = None,
    candidate: CandidateOption = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="VARIANT=NAME", help="Your own name for a variant in a table. Repeatable."),
    ] = None,
    curves: Annotated[
        bool, Option("--curves", help="Write the training curves as CSV, a row for each epoch.")
    ] = False,
    fine: Annotated[
        bool, Option("--fine", help="With --curves: the training loss every few steps instead.")
    ] = False,
    predictions: Annotated[
        bool,
        Option(
            "--predictions",
            help="Write the predictions as CSV, a row for each test image or frame of each "
            "variant and seed.",
        ),
    ] = False,
    split: Annotated[str, Option(help="With --predictions: test or val.")] = "test",
    by: Annotated[
        str | None,
        Option(metavar="video|phase", help="Write the test scores of each video or each phase."),
    ] = None,
    int8: Annotated[
        bool, Option("--int8", help="Write the quantised network of an int8 run, as .onnx.")
    ] = False,
    force: Force = False,
    runs: Runs = None,
) -> None:
    """Write weights, a genome, the spec, the results, the curves or the predictions to a file."""
    from engine.results.export import export_run, export_runs

    folders = [locate(name, runs) for name in (run, *(others or ()))]
    labels = _parse_labels(label, folders) if label else {}
    if not others:
        flags = {"curves": curves, "fine": fine, "predictions": predictions, "force": force}
        done = export_run(
            folders[0],
            to,
            variant,
            candidate,
            labels=labels,
            split=split,
            by=by,
            int8=int8,
            **flags,
        )
        print_note(done)
    elif variant or candidate or curves or fine or predictions or by or int8 or split != "test":
        raise BadInput(
            "--variant, --candidate, --by, --int8, --predictions and --curves take one run; "
            "export each on its own"
        )
    else:
        print_note(export_runs(folders, to, labels, force=force))


def report(
    run: RunName,
    to: Annotated[Path, Option(help="The .html file to write.")],
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also put each figure here, as PDF and SVG.")
    ] = None,
    images: Annotated[
        bool,
        Option(
            "--images",
            help="Also show the most confident mistakes: your images, with their files' and "
            "groups' names.",
        ),
    ] = False,
    force: Force = False,
    runs: Runs = None,
) -> None:
    """Write a self-contained HTML report."""
    from engine.results.report import write_report

    write_report(locate(run, runs), to, figures, images=images, force=force)
    print_note(f"wrote {to}")


def _parse_labels(texts: list[str], folders: list[RunFolder]) -> dict[str, str]:
    """Both sides of VARIANT=NAME may hold `=`, so the variant is the longest that the runs have."""
    from engine.store.reading import load_run

    names = [name for folder in folders for name in load_run(folder).variants]
    labels = {}
    for text in texts:
        if "=" not in text or text in names:
            raise BadInput(f"--label {text} gives no name; write --label '{text}=Your name'")
        fitting = [name for name in names if text.startswith(f"{name}=")]
        name = max(fitting, key=len, default=text.rpartition("=")[0])
        if name in labels:
            raise BadInput(f"--label names {name} twice; give it one name")
        labels[name] = text.removeprefix(f"{name}=")
    return labels


def _asks_for_video(to: Path, files: list[Path], choice: Choice) -> bool:
    """Tell whether `to` names a video, and refuse one that cannot be made of these files."""
    from engine.data.videos.video_file import VIDEO_SUFFIXES

    if to.suffix.lower() not in VIDEO_SUFFIXES:
        return False
    if not choice.spec.is_video or choice.spec.reads_features:
        learnt = "features" if choice.spec.is_video else "images"
        raise BadInput(
            f"--to {to} needs a video, but run {choice.run} learnt from {learnt}; write a .csv file"
        )
    if to.suffix.lower() != ".mp4":
        raise BadInput(f"--to {to}: hsx writes videos only as .mp4")
    if len(files) > 1:
        raise BadInput(f"--to {to} takes one video, not {len(files)}; predict on each in turn")
    if to.exists() and to.samefile(files[0]):
        raise BadInput(f"--to {to} is the video to predict on; choose another name")
    return True


def _targets(to: Path | None, files: list[Path], *, video: bool) -> list[Path]:
    from engine.results.new_files import video_name

    if to is None or to.suffix.lower() == ".csv":
        return [to] if to else []
    if not video:
        raise BadInput(f"--to {to}: predictions for images go to one .csv file")
    targets = [to / f"{video_name(file)}.csv" for file in files]
    for target in targets:
        if targets.count(target) > 1:
            raise BadInput(f"two of the videos would be written to {target}; rename one")
    return targets


@in_child
def _predict(choice: Choice, files: list[Path], device: str, decoder: str | None) -> list[Any]:
    from engine.results.trained import Trained

    trained = Trained(choice, device)
    if choice.spec.is_video:
        return [trained.segment(file, decoder) for file in files]
    return trained.classify(files)
