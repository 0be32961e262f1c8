"""Asking where to write a file, and exporting to it."""

import asyncio
from pathlib import Path
from typing import Any

from textual.app import App

from engine.base.errors import BadInput
from engine.spec.runtimes import INT8
from engine.store.folder import RunFolder
from hsx_tui.dialogs.questions import Ask, confirm

CURVES, FINE_CURVES = "curves.csv", "fine-curves.csv"
PREDICTIONS, VAL_PREDICTIONS = "predictions.csv", "val-predictions.csv"
RESULT_FORMATS = {
    ".csv": "results, for a spreadsheet",
    ".md": "a paper's table, as Markdown",
    ".tex": "a paper's table, as LaTeX",
    f"-{CURVES}": "losses and scores by epoch",
    f"-{FINE_CURVES}": "the training loss every few steps",
    f"-{PREDICTIONS}": "the test predictions",
    f"-{VAL_PREDICTIONS}": "the validation predictions",
    ".toml": "the spec, which repeats the run",
}
CODE_FORMAT = {".py": "the network as PyTorch code"}
NETWORK_FORMATS = {".safetensors": "trained weights", ".onnx": "the trained network"} | CODE_FORMAT
INT8_NETWORK = "int8.onnx"


async def export(
    app: App[Any],
    folder: RunFolder,
    formats: dict[str, str],
    variant: str | None = None,
    candidate: str | None = None,
) -> None:
    from engine.results.export import export_run
    from engine.store.reading import load_run

    part = variant or candidate
    stem = f"{folder.id}-{part}".replace("/", "-") if part else folder.id
    has_int8 = (
        ".onnx" in formats and (await asyncio.to_thread(load_run, folder)).spec.runtime == INT8
    )
    if has_int8:
        formats = formats | {".onnx": "the float network", f"-{INT8_NETWORK}": "the int8 network"}
    names = {stem + suffix: content for suffix, content in formats.items()}
    question = f"Export {part or 'the run'} to (the name's ending chooses what is written)"
    if path := await ask_where_to_write(app, question, names):
        ends_in = f"-{path.name.lower()}".endswith  # So that eval-predictions.csv is not val.
        if path.suffix in NETWORK_FORMATS or ends_in(PREDICTIONS):
            app.notify("Exporting…", timeout=2)
        done = await asyncio.to_thread(
            export_run,
            folder,
            path,
            variant,
            candidate,
            curves=ends_in(CURVES),
            fine=ends_in(FINE_CURVES),
            predictions=ends_in(PREDICTIONS),
            split="val" if ends_in(f"-{VAL_PREDICTIONS}") else "test",
            int8=ends_in(INT8_NETWORK),
            force=True,
        )
        app.notify(done)


async def ask_where_to_write(app: App[Any], question: str, names: dict[str, str]) -> Path | None:
    """Ask for a path, and confirm before replacing a file. Returns None if the user cancels."""
    answer = await app.push_screen_wait(Ask(question, next(iter(names)), names, paths=True))
    if not answer:
        return None
    path = Path(answer).expanduser().absolute()
    if path.is_dir():
        raise BadInput(f"{path} is a folder; add a file's name")
    if not path.parent.is_dir():
        raise BadInput(f"there is no folder {path.parent}; make it, or choose another")
    if path.exists() and not await confirm(app.screen, f"Replace {path}?"):
        return None
    return path
