"""A run uses its own copy of the user's code, whatever happens to the original."""

import json
import shutil
import sys

import pytest
import torch

import hsx as api
from engine.base.errors import BadInput
from engine.experiments.plan import make_plan
from engine.runner.launch import launch
from engine.spec.reading import load_spec
from tests.runner.observing import scores

NETS = """
import importlib, json, sys
from pathlib import Path
from torch import nn

HERE = Path(__file__).resolve().parent
sys.path.insert(0, {library!r})
from layers import hidden

class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        width = json.loads((HERE.parent / "widths.json").read_text())["hidden"]
        self.body = hidden(width)
        self.head = importlib.import_module("heads.linear").Head(width, num_classes)

    def forward(self, x):
        import scaling
        return self.head(self.body(x * scaling.FACTOR)).squeeze().softmax(1)
"""
FILES = {
    "library/layers.py": "from torch import nn\n"
    "def hidden(n): return nn.Sequential(nn.Flatten(), nn.Linear(192, n), nn.ReLU())\n",
    "models/heads/linear.py": "from torch.nn import Linear as Head\n",
    "models/scaling.py": "FACTOR = 1\n",
    "models/unused.py": "SECRET = 1\n",
    "widths.json": '{"hidden": 12}',
    "acts.py": "import torch\n"
    "class Lazy(torch.nn.Module):\n"
    "    def forward(self, x):\n"
    "        if not hasattr(self, 'beta'): self.beta = torch.nn.Parameter(torch.ones(x.shape[1]))\n"
    "        return x * torch.sigmoid(self.beta * x)\n",
    "study.toml": 'seeds = 1\nworkers = 1\nkeep = "all"\ndata.source = "photos"\n'
    'model.name = "models/nets.py:Net"\ntrain.epochs = 2\ntrain.batch_size = 8\n'
    'swap.to = ["acts.py:Lazy"]\n',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def project(tmp_path, make_images):
    folder = tmp_path / "project"
    make_images(folder / "photos", each=20)
    return write(folder, FILES | {"models/nets.py": NETS.format(library=str(folder / "library"))})


def test_edits_and_a_move_change_nothing_in_a_run(hsx, project, runs, tmp_path):
    undisturbed = hsx.json("run", project / "study.toml", "--set", "seeds=2", "--headless")
    photos = sorted((project / "photos/cat").iterdir())[:3]
    expected = api.open_run().load_model("Lazy@all", 0).classify(photos)

    run = hsx("run", project / "study.toml", "--detach").stdout.strip()
    edits = {"models/scaling.py": "FACTOR = 0\n", "widths.json": '{"hidden": 3}'}
    write(project, edits | dict.fromkeys(["library/layers.py", "acts.py"], "raise SystemExit\n"))
    hsx("watch", run)
    assert api.open_run(run).load_model("Lazy@all").classify(photos) == expected
    assert not list((runs / run).rglob("unused.py"))

    moved = shutil.move(project, tmp_path / "moved")
    assert "--data PATH" in hsx("resume", run, "--seeds", 2, status=2).stderr
    done = hsx("resume", run, "--seeds", 2, "--data", moved / "photos", "--json")
    assert "goes on with its own copy" in done.stderr
    assert scores(json.loads(done.stdout)) == scores(undisturbed)

    next((moved / "photos/cat").iterdir()).unlink()
    assert "photos has changed" in hsx("resume", run, "--seeds", 3, status=2).stderr
    hsx("export", run, "--to", tmp_path / "net.onnx", "--variant", "Lazy@all")
    assert "the run's copy" in hsx("export", run, "--to", tmp_path / "again.toml").stderr
    again = make_plan(load_spec(tmp_path / "again.toml"))
    assert all(file.is_relative_to(runs / run) for file in again.code.digests)


def test_two_folders_keep_their_own_modules_of_one_name(tmp_path, monkeypatch):
    nets = "from sizes import WIDTH\nfrom torch import nn\n" + (
        "def build(classes):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(192, WIDTH), nn.Linear(WIDTH, classes))\n"
    )
    for name, width in (("old", 4), ("new", 6)):
        write(tmp_path / name, {"nets.py": nets, "sizes.py": f"WIDTH = {width}"})
    settings = {"seeds": 1, "workers": 1, "train.epochs": 1}
    settings |= {"model.name": f"{tmp_path}/old/nets.py:build"}
    run = api.run("default", settings | {"model.others": f"{tmp_path}/new/nets.py:build"})
    monkeypatch.setitem(sys.modules, "sizes", torch)  # The caller has a module of that name too.
    names = [variant["name"] for variant in run.results()["variants"]]
    assert [run.load_model(name).module[1].out_features for name in names] == [4, 6]
    assert sys.modules["sizes"] is torch


def test_code_that_changes_between_the_plan_and_the_launch_is_refused(project, runs):
    plan = make_plan(load_spec(project / "study.toml"))
    write(project, {"models/scaling.py": "FACTOR = 2\n"})
    with pytest.raises(BadInput, match=r"scaling\.py changed while the run was being planned"):
        launch(plan, runs)
    assert not list(runs.iterdir())


def test_a_changed_file_that_the_code_opens_by_its_absolute_path_is_refused(tmp_path):
    nets = (
        "from torch import nn\n"
        f"SLOPE = float(open({str(tmp_path / 'slope.txt')!r}).read())\n"
        "def build(): return nn.Sequential(nn.Flatten(), nn.LeakyReLU(SLOPE), nn.Linear(192, 10))\n"
    )
    write(tmp_path, {"nets.py": nets, "slope.txt": "0.1"})
    run = api.run("default", {"seeds": 1, "model.name": f"{tmp_path}/nets.py:build"})
    write(tmp_path, {"slope.txt": "0.9"})
    with pytest.raises(BadInput, match=r"slope\.txt, which has changed"):
        run.load_model()
