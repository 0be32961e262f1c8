"""Writing a part of a run to a file, in the format that the file's suffix names."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from engine.base.child import in_child
from engine.base.errors import BadInput, describe_error, suggest
from engine.base.files import replacing
from engine.experiments.copies import edited_code
from engine.models.descriptions import describe
from engine.records.run import Run
from engine.records.selection import best_variant
from engine.results.choice import Choice, choose, choose_variant
from engine.results.predictions_file import predictions_csv
from engine.results.table_exports.contents import run_table, runs_table
from engine.results.table_exports.curve_table import curve_table
from engine.results.table_exports.labels import choose_labels
from engine.results.table_exports.latex_text import CODE_POINT
from engine.results.table_exports.outside_study import flat_scores
from engine.results.table_exports.paper_table import paper_table
from engine.results.table_exports.summary import Summary
from engine.results.table_exports.table_files import TABLE_FORMATS
from engine.results.table_exports.video_breakdown import breakdown_table
from engine.results.tables import Table
from engine.spec.runtimes import INT8, require_onnx
from engine.spec.writing import to_toml
from engine.store.folder import RunFolder
from engine.store.reading import load_run
from engine.training.jobs import INT8_GRAPH

Export = Callable[[RunFolder, Run, str | None], tuple[bytes, str]]
"""From a run and the wanted variant or candidate, to a file's content and what that is."""


def export_run(
    folder: RunFolder,
    to: Path,
    variant: str | None = None,
    candidate: str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    curves: bool = False,
    fine: bool = False,
    predictions: bool = False,
    split: str = "test",
    by: str | None = None,
    int8: bool = False,
    force: bool = False,
) -> str:
    """Returns a line that says what was written."""
    if variant and candidate:
        raise BadInput("give a variant or a candidate, not both")
    suffix, wanted = to.suffix.lower(), variant or candidate
    if suffix not in FORMATS:
        raise BadInput(f"cannot tell a format from the name {to.name}; {suggest(suffix, FORMATS)}")
    if int8 and suffix != ".onnx":
        raise BadInput(f"the int8 network is written as ONNX, but {to.name} does not end in .onnx")
    if fine and not curves:
        raise BadInput(
            "fine points belong to the curves; ask for those too (--curves, curves=True)"
        )
    if split != "test" and not predictions:
        raise BadInput(
            "a split belongs to the predictions; ask for those too (--predictions, "
            "predictions=True)"
        )
    if curves and predictions:
        raise BadInput("the curves and the predictions are two files; export each on its own")
    if (curves or predictions) and suffix != ".csv":
        what = "curves" if curves else "predictions"
        raise BadInput(f"{what} are written as CSV, but {to.name} does not end in .csv")
    if by is not None and (curves or predictions):
        raise BadInput(f"the scores by {by} are a file of their own; export each on its own")
    if by is not None:
        _check_table_destination(to, f"scores by {by}", force=force)
    check_destination(to, force=force)
    run = load_run(folder)
    if labels and (predictions or suffix not in TABLE_FORMATS or run.spec.kind == "search"):
        raise BadInput("labels name the variants in a study's table; leave them out of this export")
    if predictions:
        name = None if wanted is None else choose_variant(run, wanted)
        pieces, what = predictions_csv(folder, run, name, split)
        save(to, pieces)
        return f"wrote {what} to {to}"
    if suffix in _PARTS:
        content, what = (_int8 if int8 else _PARTS[suffix])(folder, run, wanted)
        save(to, content)
        return f"wrote {what} to {to}"
    labels = choose_labels([run], labels or {})
    if curves:
        return _save_table(curve_table(run, wanted, labels, fine=fine), to, "the curves")
    if by is not None:
        table = breakdown_table(run, by, wanted, labels, flat=suffix == ".csv")
        return _save_table(table, to, f"the test scores by {by}")
    if wanted:
        raise BadInput("a table holds all of a run's results; leave out the variant or candidate")
    return _save_table(run_table(run, labels, flat=suffix == ".csv"), to, "the results")


def export_runs(
    folders: list[RunFolder], to: Path, labels: Mapping[str, str], *, force: bool = False
) -> str:
    """Write several studies side by side."""
    _check_table_destination(to, "several runs", force=force)
    table = runs_table(folders, labels, flat=to.suffix.lower() == ".csv")
    return _save_table(table, to, f"the results of {len(folders)} runs")


def export_scores(summary: Summary, to: Path, *, force: bool = False) -> str:
    """Write the verdicts on other code's scores."""
    _check_table_destination(to, "verdicts", force=force)
    table = flat_scores(summary) if to.suffix.lower() == ".csv" else paper_table(summary)
    return _save_table(table, to, "the verdicts")


def _check_table_destination(to: Path, what: str, *, force: bool) -> None:
    if to.suffix.lower() not in TABLE_FORMATS:
        raise BadInput(f"{what} are written as a table, so {to.name} must end in .tex, .md or .csv")
    check_destination(to, force=force)


def _save_table(table: Table, to: Path, what: str) -> str:
    text = TABLE_FORMATS[to.suffix.lower()](table)
    save(to, text.encode())
    remark = "; letters that pdflatex lacks appear as [U+...], so give those names in Latin letters"
    return f"wrote {what} to {to}" + remark * (CODE_POINT in text)


def check_destination(to: Path, *, force: bool) -> None:
    if to.exists() and not to.is_file():
        raise BadInput(f"{to} is not a file; name a file to write")
    if to.exists() and to.stat().st_size and not force:
        raise BadInput(f"{to} exists; choose another name, or force it (--force, force=True)")


def save(to: Path, content: bytes | Iterable[bytes]) -> None:
    """Write a file whole or not at all. Large content may come in pieces."""
    try:
        to.parent.mkdir(parents=True, exist_ok=True)
        with replacing(to) as aside, aside.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
    except OSError as error:
        raise BadInput(f"cannot write {to}: {error.strerror}") from None


def _weights(folder: RunFolder, run: Run, wanted: str | None) -> tuple[bytes, str]:
    from safetensors.numpy import load_file, save

    choice = choose(folder, run, wanted)
    what = f"the weights of {choice.describe()}"
    if choice.network.swaps:
        what += " (they need its swapped activations, which the file's metadata lists)"
    return save(load_file(choice.weights), choice.metadata()), what


def _onnx(folder: RunFolder, run: Run, wanted: str | None) -> tuple[bytes, str]:
    require_onnx("ONNX export")
    choice = choose(folder, run, wanted)
    remark = " in float (--int8 or int8=True writes the int8 network)" * (run.spec.runtime == INT8)
    return _to_onnx(choice), f"{choice.describe()}{remark}, checked against onnxruntime,"


def _int8(folder: RunFolder, run: Run, wanted: str | None) -> tuple[bytes, str]:
    """The very graph that was scored."""
    if run.spec.runtime != INT8:
        raise BadInput(
            f'run {run.id} has no int8 network; that takes a run with runtime = "{INT8}". To '
            "quantise without training again, give it exported weights and train.epochs = 0"
        )
    require_onnx("ONNX export")
    import onnx

    choice = choose(folder, run, wanted)
    try:
        model = onnx.load(choice.folder / INT8_GRAPH)
    except Exception as error:
        raise BadInput(
            f"cannot read {choice.folder / INT8_GRAPH} ({describe_error(error)}); to quantise it "
            "again, give a new run the exported weights and train.epochs = 0"
        ) from error
    onnx.helper.set_model_props(model, choice.metadata(int8=True))
    return model.SerializeToString(), f"the int8 network of {choice.describe()}"


@in_child
def _to_onnx(choice: Choice) -> bytes:
    from engine.results.onnx_file import to_onnx

    return to_onnx(choice)


def _python(folder: RunFolder, run: Run, wanted: str | None) -> tuple[bytes, str]:
    from engine.results.python_file import python_file

    return python_file(folder, run, wanted)


def _genome(folder: RunFolder, run: Run, wanted: str | None) -> tuple[bytes, str]:
    """By default, the network whose weights the other formats hold."""
    wanted = wanted or best_variant(run)
    if run.spec.kind == "search" and wanted not in run.variants:
        from engine.experiments.search.candidates import find_candidate, network_of

        candidate = find_candidate(run, wanted or "fittest")
        name, network = candidate.id, network_of(run, folder.path, candidate)
    else:
        name = choose_variant(run, wanted)
        network = run.variants[name].network
    if network.tcn:
        raise BadInput(
            f"{name} is a tcn, whose size and backbone a .json file cannot hold; export it as "
            "code (.py), or the spec (.toml)"
        )
    copies, remark = _copies_of_edited_code(folder, run)
    content = json.dumps(describe(network.relocated(copies)), indent=2).encode() + b"\n"
    return content, f"the genome of {name}{remark}"


def _spec(folder: RunFolder, run: Run, wanted: str | None) -> tuple[bytes, str]:
    spec, what = run.spec, "the spec that repeats this run"
    if run.outdated:
        what = f"this run's spec, whose {run.outdated[0]} this hsx cannot follow,"
    if wanted is not None and spec.kind == "study":
        raise BadInput("a study's spec holds all of its variants; leave out the variant")
    if wanted is not None:
        from engine.experiments.search.candidates import find_candidate, study_of

        candidate = find_candidate(run, wanted)
        spec, what = study_of(run, candidate), f"a study of {candidate.id}"
    copies, remark = _copies_of_edited_code(folder, run)
    return to_toml(spec, copies=copies).encode(), what + remark


def _copies_of_edited_code(folder: RunFolder, run: Run) -> tuple[dict[str, Path], str]:
    """Once the user's code has changed, only the run's copy still gives the run's networks."""
    copies, remark = {}, ""
    if edited := edited_code(folder):
        copies = run.copies_in(folder.path)
        remark = f" (it names the run's copy of your code, as {edited[0]} has changed or moved)"
    if any(".py:" in each.model and not each.adaptation for each in run.networks()):
        remark += (
            " (a new run may build another network from it: hsx 0.1 gave the number of classes "
            "to your function's first argument, whatever its name)"
        )
    return copies, remark


_PARTS: dict[str, Export] = {
    ".safetensors": _weights,
    ".onnx": _onnx,
    ".py": _python,
    ".json": _genome,
    ".toml": _spec,
}
FORMATS = [*_PARTS, *TABLE_FORMATS]
