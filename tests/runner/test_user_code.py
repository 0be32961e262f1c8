"""The user's code is found as Python finds it, and a run never builds another network from it."""

import os
import shutil
import sys
import time

import pytest

import hsx as api
from engine.base.errors import BadInput
from engine.experiments.copies import copy_user_files
from engine.experiments.plan import make_plan
from engine.models.code_search import gather_user_code
from engine.models.user_code import call_user_code, leave_namespace
from engine.records.run import Run
from engine.spec import Spec
from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.journal import write_database
from engine.store.reading import load_run
from hsx_tui.views.plan import plan_notes
from tests.runner.test_copies import write

BUILD = """
from torch import nn
def build(classes=10):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, WIDTH), nn.ReLU(), nn.Linear(WIDTH, classes))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    yield tmp_path / "project"
    leave_namespace()


def width_of(file):
    return call_user_code(f"{file}:build")[1].out_features


def copy_and_move_on(file, project, monkeypatch):
    """Return a run's copy of `file`, from a working folder whose files give other widths."""
    run = RunFolder(project.parent / "run")
    copies = copy_user_files(run, Run(id="a", created=0, spec=Spec()), gather_user_code([file]))
    leave_namespace()
    shutil.rmtree(project)
    decoys = {"width.txt": "9", "sizes.py": "WIDTH = 9", "models/sizes.py": "WIDTH = 9"}
    monkeypatch.chdir(write(project.parent / "elsewhere", decoys))
    return run.path / copies[str(file)]


@pytest.mark.parametrize(
    ("line", "init"),
    [
        ("from .sizes import WIDTH", ""),
        ("from .sizes import WIDTH", "from .net import build"),
        ("from .sizes import WIDTH", None),
        ("from models.sizes import WIDTH", "from .net import *"),
        ("from models.sizes import WIDTH", None),
        ("from sizes import WIDTH", "raise ImportError"),
        ("from settings import WIDTH", ""),
        ("WIDTH = int(open('width.txt').read())", None),
        ("WIDTH = int(open('linked/width.txt').read())", None),
    ],
)
def test_a_project_and_its_copy_build_the_same_network(line, init, project, monkeypatch):
    files = dict.fromkeys(["models/sizes.py", "settings.py"], "WIDTH = 5") | {"width.txt": "5"}
    files |= {} if init is None else {"models/__init__.py": init}
    write(project, files | {"models/net.py": line + BUILD})
    (project / "linked").symlink_to(write(project.parent / "shared", {"width.txt": "5"}))
    file = project / "models/net.py"
    assert width_of(file) == 5
    assert width_of(copy_and_move_on(file, project, monkeypatch)) == 5


def test_another_working_folders_file_of_the_same_name_is_refused(project, monkeypatch):
    line = "import os\nWIDTH = int(open(os.path.abspath('width.txt')).read())"
    file = write(project, {"net.py": line + BUILD, "width.txt": "5"}) / "net.py"
    assert width_of(file) == 5
    with pytest.raises(BadInput, match=r"elsewhere/width\.txt, which has changed"):
        width_of(copy_and_move_on(file, project, monkeypatch))


@pytest.mark.parametrize("line", ["import numpy; WIDTH = 5", "from numpy import WIDTH"])
def test_a_fork_that_an_installed_package_hides_is_refused(line, project):
    write(project, {"net.py": line + BUILD, "numpy/__init__.py": "WIDTH = 5"})
    with pytest.raises(BadInput, match=r"both \S+project/numpy/__init__.py and \S+site-packages"):
        width_of(project / "net.py")


def test_the_code_sees_an_empty_command_line(project, monkeypatch):
    line = (
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--width', type=int, default=5)\nWIDTH = parser.parse_args().width"
    )
    monkeypatch.setattr(sys, "argv", ["hsx", "--width", "9"])
    assert width_of(write(project, {"net.py": line + BUILD}) / "net.py") == 5
    assert sys.argv == ["hsx", "--width", "9"]


@pytest.fixture
def run(project):
    write(project, {"models/net.py": "from .sizes import WIDTH" + BUILD})
    write(project, {"models/sizes.py": "WIDTH = 5", "models/__init__.py": ""})
    settings = {"seeds": 1, "workers": 1, "train.epochs": 1, "swap.to": ["gelu"]}
    return api.run("default", settings | {"model.name": "models/net.py:build"})


def test_a_run_without_a_copy_refuses_edited_and_moved_code(hsx, run, project, tmp_path):
    stored = load_run(RunFolder(run.path))
    stored.copies = {}
    for variant in stored.variants.values():
        variant.network.adaptation = None
    write_database(RunFolder(run.path), stored)
    shutil.rmtree(run.path / "code")
    assert run.load_model().module[1].out_features == 5
    assert "first argument" in hsx("export", "last", "--to", "net.json").stderr

    os.utime(project / "models/sizes.py", (time.time(), time.time()))
    with pytest.raises(BadInput, match=r"sizes\.py was modified after run"):
        run.load_model()
    assert "touch -t" in hsx("resume", "last", status=2).stderr
    assert not (run.path / "code").exists()

    moved = shutil.move(project / "models", tmp_path / "models")
    assert "ln -s NEW_FOLDER" in hsx("resume", "last", status=2).stderr
    (project / "models").symlink_to(moved)
    os.utime(moved / "sizes.py", (0, 0))
    assert hsx.json("resume", "last")["status"] == "finished"


def test_damaged_weights_are_named_and_a_resume_trains_them_again(hsx, run, project):
    weights = run.path / "trials/v1-seed0/weights.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-10])
    with pytest.raises(BadInput, match=f"{weights} is damaged; `hsx resume"):
        run.export("w.safetensors", "gelu@all")
    hsx.json("resume", "last")
    assert weights.read_bytes() == whole

    run.export("w.safetensors", "gelu@all")
    model = '[model]\nname = "models/net.py:build"\nweights = "w.safetensors"\n'
    write(project, {"a.toml": model, "b.toml": model + 'activations = { all = "gelu" }'})
    stock, swapped = (plan_notes(make_plan(load_spec(project / x))) for x in ("a.toml", "b.toml"))
    assert stock[:-1] == swapped
    assert stock[-1].startswith("w.safetensors was trained with gelu at 2, unlike the baseline")
