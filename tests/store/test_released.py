"""Runs that a released hsx stored. Never edit them: add a run when the format version rises."""

import io
import json
import shutil
from pathlib import Path

import pytest
from rich.console import Console

from engine.records.base import FORMAT
from engine.results.document import document
from engine.results.export import export_run
from engine.results.report import write_report
from engine.store.folder import RunFolder
from engine.store.journal import write_database
from engine.store.reading import load_run
from hsx_tui.views.run import run_view

RELEASED = Path(__file__).with_name("released")
EXPECTED = {
    "format1-images": ("95% interval", "Result"),
    "format1-video": ("smoothed", "Phases"),
    "format1-search": ("Front", "Finalists"),
}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_run_opens_whole_from_its_database_alone(name, runs, tmp_path):
    folder = RunFolder(shutil.copytree(RELEASED / name, runs / name))
    stored = json.loads(folder.database.read_bytes())
    run = load_run(folder)
    write_database(folder, run.model_copy(update={"id": stored["run"]["1"]["id"]}))
    written = json.loads(folder.database.read_bytes())
    assert written["run"]["1"].pop("format") == FORMAT
    assert run.spec.train.decay_activations == (stored["run"]["1"].pop("format") == 1)
    assert holds(written, stored)

    in_the_terminal, in_the_report = EXPECTED[name]
    assert document(run)["status"] == "finished"
    console = Console(file=io.StringIO(), width=100)
    console.print(run_view(run, "", 100))
    assert in_the_terminal in console.file.getvalue()
    write_report(folder, tmp_path / "report.html")
    assert f"<h2>{in_the_report}</h2>" in (tmp_path / "report.html").read_text()


def test_a_searchs_genome_is_that_of_its_best_finalist_even_if_another_is_fitter(runs, tmp_path):
    folder = RunFolder(shutil.copytree(RELEASED / "format1-search", runs / "search"))
    run = load_run(folder)
    [other] = [found for found in run.candidates.values() if found.roles == ["knee"]]
    run.trials[f"{other.id}-final"].outcome.val_accuracy = 100
    write_database(folder, run)
    export_run(folder, tmp_path / "net.json")
    assert json.loads((tmp_path / "net.json").read_text()) == other.genome
