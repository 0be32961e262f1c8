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
from torch import nn
def build(num_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 16), nn.ReLU(), nn.Linear(16, num_classes))
"""
SPEC = """
seeds = 2
device = "cpu"
data.source = "pets"
model.name = "nets.py:build"
train = { epochs = 2, batch_size = 8 }
tune.train.lr = [0.01, 0.1, 1e30]
"""


@pytest.fixture(scope="module")
def first(tmp_path_factory, make_images):
    folder = tmp_path_factory.mktemp("first")
    make_images(folder / "pets", each=20)
    (folder / "nets.py").write_text(NETWORK)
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
    (project / "acts.py").write_text("from torch import nn\nclass Mine(nn.Softsign): pass")
    command = ["run", "s.toml", "--set", "swap.to=acts.py:Mine", "--runs", "runs"]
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


def test_edited_code_is_trained_again(project):
    (project / "nets.py").write_text(NETWORK.replace("ReLU()", "ReLU(), nn.Dropout()"))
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
