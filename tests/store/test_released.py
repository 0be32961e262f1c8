"""Runs that a released hsx stored. Never edit them: add a run when the format version rises.

Beside each record lies `shown.json`, which is what that release printed for it.
"""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

import hsx as api
from engine.records.base import FORMAT
from engine.store.folder import RunFolder
from engine.store.journal import write_database
from engine.store.reading import load_run
from hsx_tui.views.run import run_view

RELEASED = Path(__file__).with_name("released")
HEADINGS = {
    "images": ("95% interval", "Result"),
    "study": ("95% interval", "Result"),
    "video": ("smoothed", "Phases"),
    "search": ("Front", "Front"),
}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    # A regression's last digits depend on NumPy's version.
    return new == (pytest.approx(old, rel=1e-12) if isinstance(old, float) else old)


@pytest.fixture
def copy_of(runs):
    return lambda name: RunFolder(shutil.copytree(RELEASED / name, runs / name))


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASED.iterdir()))
def test_a_released_run_shows_every_figure_before_and_after_it_is_saved(name, copy_of, tmp_path):
    folder = copy_of(name)
    shown = json.loads((folder.path / "shown.json").read_bytes())
    run = api.open_run(name)
    assert holds(run.results(), shown)
    before = load_run(folder)
    write_database(folder, before)
    assert json.loads(folder.database.read_bytes())["run"]["1"]["format"] == FORMAT
    assert load_run(folder).model_dump() == before.model_dump()
    assert before.spec.train.decay_activations == name.startswith("format1")

    in_the_terminal, in_the_report = HEADINGS[name.rpartition("-")[2]]
    console = Console(file=io.StringIO(), width=100)
    console.print(run_view(before, "", 100))
    assert in_the_terminal in console.file.getvalue()
    run.report(tmp_path / "report.html")
    assert f"<h2>{in_the_report}</h2>" in (tmp_path / "report.html").read_text()
    run.export(tmp_path / "results.csv")
    assert "accuracy" in (tmp_path / "results.csv").read_text()


def test_an_interrupted_study_resumes_from_its_checkpoint_and_predicts(hsx, copy_of, tmp_path):
    folder = copy_of("format1-interrupted-study")
    before = load_run(folder)
    Image.fromarray(np.zeros((8, 8), np.uint8)).save(tmp_path / "blank.png")
    assert len(hsx.json("predict", "last", tmp_path / "blank.png")[0]["probabilities"]) == 10

    assert hsx.json("resume", "last")["status"] == "finished"
    after = load_run(folder)
    for name, trial in before.trials.items():
        assert after.trials[name].epochs[: min(2, len(trial.epochs))] == trial.epochs[:2]
        assert (after.trials[name] == trial) == (trial.status == "finished")
    recipes = [after.trials[f"v{number}-seed1"].config.train for number in (0, 1)]
    assert [(x.batch_size, x.lr, x.decay_activations) for x in recipes] == [
        (32, 0.05, True),
        (128, 0.05, True),
    ]
    folder.database.write_text("")  # Its log now holds events of both formats.
    assert load_run(folder).model_dump() == after.model_dump()


def test_an_interrupted_search_resumes_with_its_trials_roles_as_fields(hsx, copy_of, tmp_path):
    folder = copy_of("format1-interrupted-search")
    before = load_run(folder)
    kinds = {(trial.id[5:], trial.role, trial.scaled) for trial in before.trials.values()}
    assert kinds == {
        ("", "screening", False),
        ("-scaled", "screening", True),
        ("-full", "promotion", False),
        ("-full-scaled", "promotion", True),
    }
    assert hsx.json("resume", "last")["finalists"]
    after = load_run(folder)
    assert all(after.trials[k] == x for k, x in before.trials.items() if x.ended)
    api.open_run().export(tmp_path / "net.safetensors")


def test_a_searchs_genome_is_that_of_its_best_finalist_even_if_another_is_fitter(copy_of, tmp_path):
    folder = copy_of("format1-search")
    run = load_run(folder)
    [other] = [found for found in run.candidates.values() if found.roles == ["knee"]]
    run.final_trials(other)[0].outcome.val["accuracy"] = 100
    write_database(folder, run)
    api.open_run().export(tmp_path / "net.json")
    assert json.loads((tmp_path / "net.json").read_text()) == other.genome


@pytest.mark.parametrize(
    ("key", "value"), [("retired_setting", 3), ("schedule", "triangular"), ("epochs", 10**9)]
)
def test_a_stored_spec_opens_when_the_settings_have_changed_since(hsx, copy_of, key, value):
    folder = copy_of("format1-images")
    stored = json.loads(folder.database.read_bytes())
    stored["run"]["1"]["spec"]["train"][key] = value
    del stored["run"]["1"]["spec"]["threads"]
    folder.database.write_text(json.dumps(stored))
    shown = json.loads((folder.path / "shown.json").read_bytes())
    assert holds(api.open_run().results()["variants"], shown["variants"])
    assert key in api.open_run().results()["notes"][0]
    api.open_run().report(folder.path / "report.html")
    assert key in hsx("resume", "last", status=2).stderr
    assert json.loads(folder.database.read_bytes()) == stored


def test_a_run_of_format_2_keeps_its_configs_and_its_predictions(copy_of):
    copy_of("format2-images")
    run = api.open_run()
    for variant in run.results()["variants"]:
        for trial in variant["trials"]:
            scores = api.score(run.predictions(variant["name"], trial["seed"]))
            assert holds(scores, trial["metrics"])
            assert trial["config"]["seed"] == trial["seed"]
    assert len(run.load_model().classes) == 10


def test_a_searchs_tables_keep_a_finalists_retraining_apart_from_its_search(copy_of, tmp_path):
    run = load_run(copy_of("format2-search"))
    for name in ("t.csv", "t.md"):
        api.open_run().export(tmp_path / name)
    rows = {row["id"]: row for row in csv.DictReader((tmp_path / "t.csv").read_text().splitlines())}
    for finalist in run.variants.values():
        row, outcome = rows[finalist.candidate], run.trials[finalist.name].outcome
        assert (row["epochs"], row["final_epochs"]) == ("3", "4")
        assert float(row["val_accuracy"]) == outcome.val["accuracy"]
        assert float(row["test_balanced_accuracy"]) == outcome.test["balanced_accuracy"]
    assert "| multiply-adds |" in (tmp_path / "t.md").read_text()
