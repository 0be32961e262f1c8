"""Real runs that take trials from one another."""

import shutil

import pytest

import hsx as api
from engine.experiments.plan import make_plan
from engine.runner.launch import foresee
from engine.spec.reading import load_spec
from engine.system import environment
from tests.runner.observing import scores

NETWORK = """
import os
from torch import nn
from widths import HIDDEN

class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.first, self.last = nn.Linear(192, HIDDEN), nn.Linear(HIDDEN, num_classes)
        self.act = nn.ReLU()

    def forward(self, x):
        return self.last(self.act(self.first(x.flatten(1)))) * float(os.environ.get("GAIN", 1))
"""
SPEC = """
seeds = 2
device = "cpu"
data.source = "pets"
model.name = "nets.py:Net"
train = { epochs = 2, batch_size = 8 }
tune.train.lr = [0.01, 0.1, 1e30]
"""


@pytest.fixture(scope="module")
def first(tmp_path_factory, make_images):
    folder = tmp_path_factory.mktemp("first")
    make_images(folder / "pets", each=20)
    (folder / "nets.py").write_text(NETWORK)
    (folder / "widths.py").write_text("HIDDEN = 16")
    (folder / "s.toml").write_text(SPEC)
    return folder, api.run(folder / "s.toml", runs=folder / "runs")


@pytest.fixture
def project(first, tmp_path):
    """A copy of the first project in another place, with its run."""
    return shutil.copytree(first[0], tmp_path / "moved")


def reused(project, *settings):
    plan = make_plan(load_spec(project / "s.toml", settings))
    return sum(foresee(plan, project / "runs").reused.values())


def test_an_added_variant_trains_alone_and_outlives_the_older_run(hsx, first, project, tmp_path):
    (project / "act.py").write_text("from bases import Base\nclass Mine(Base): pass")
    (project / "bases.py").write_text("from torch.nn import Softsign as Base")
    command = ["run", "s.toml", "--set", "swap.to=act.py:Mine", "--runs", "runs"]
    forecast = hsx.json(*command, "--dry-run", cwd=project)["forecast"]
    assert forecast["reused"] == {first[1].id: 5}
    assert forecast["seconds"] > 0

    second = hsx.json(*command, cwd=project)
    for variant, source in zip(second["variants"], [first[1].id, None], strict=True):
        trials = [*variant["trials"], *variant["tuning"]["probes"]]
        assert [trial["reused_from"] for trial in trials] == [source] * 5
    assert scores(second)[:2] == scores(first[1].results())

    hsx("rm", first[1].id, "--runs", project / "runs")
    run = api.open_run(runs=project / "runs")
    run.export(tmp_path / "reused.safetensors", "baseline")
    assert (
        api.score(run.predictions("baseline", 1)) == second["variants"][0]["trials"][1]["metrics"]
    )


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (["name=another", "margin=2", "seeds=5"], 5),
        (["seed=1"], 0),  # Its probes have another seed, so its rate is not yet known.
        (["reuse=false"], 0),
        (["train.precision=fp32"], 0),
        (["threads=2"], 0),
        (["data.val_share=0.2"], 0),
        (["keep=all"], 4),  # Only one of the two seeds has weights.
    ],
)
def test_only_equal_trials_are_reused(project, settings, count):
    assert reused(project, *settings) == count


@pytest.mark.parametrize("file", ["nets.py", "widths.py"])
def test_edited_code_is_trained_again_even_if_its_first_outputs_are_the_same(project, file):
    (project / file).write_text((project / file).read_text() + "\nLATER = 1")
    assert reused(project) == 0


def test_code_that_computes_something_else_from_its_environment_trains_again(project, monkeypatch):
    monkeypatch.setenv("GAIN", "0.5")
    assert reused(project) == 0


def test_relabelled_data_is_trained_again(project):
    (project / "pets/cat/0.png").rename(project / "pets/dog/stray.png")
    assert reused(project) == 0


@pytest.mark.parametrize("part", ["_software", "_processor"])
def test_other_software_or_another_processor_trains_again(project, monkeypatch, part):
    monkeypatch.setattr(environment, part, lambda *_: ["other"])
    assert reused(project) == 0


def test_the_seed_to_export_is_trained_again_if_its_weights_are_damaged(project):
    [weights] = project.glob("runs/*/trials/*/weights.safetensors")
    weights.write_bytes(b"damaged")
    assert reused(project) == 4
