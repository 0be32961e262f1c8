"""Wide grey images, from the plan to a prediction."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from rich.console import Console
from safetensors import safe_open

import hsx as api
from engine.base import child
from engine.base.errors import BadInput
from engine.experiments.plan import make_plan
from engine.models.user_code import leave_namespace
from engine.records.examples import read_examples
from engine.spec.reading import build_spec
from engine.store.folder import RunFolder
from hsx_tui.views.plan import plan_document, plan_notes, plan_view

NETWORKS = """
from torch import nn

def grey(num_classes):
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(num_classes))

def colour(num_classes):
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(num_classes))

def square(num_classes):
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, num_classes))
"""


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """50 normal and 10 rare images of 8 x 24, and a file of networks beside them."""
    folder, random = tmp_path_factory.mktemp("study") / "scans", np.random.default_rng(0)
    for name, count in {"normal": 50, "rare": 10}.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 256, (8, 24), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    folder.with_name("nets.py").write_text(NETWORKS)
    return folder


@pytest.fixture
def plan_of(scans, monkeypatch):
    """Plans in this process, which has torch already."""
    monkeypatch.setattr(child, "_is_child", True)
    monkeypatch.chdir(scans.parent)
    yield lambda model, **table: make_plan(
        build_spec(table, {"data.source": str(scans), "model.name": model})
    )
    leave_namespace()


def shown(plan):
    console = Console(file=io.StringIO(), width=200)
    console.print(plan_view(plan))
    return console.file.getvalue()


def test_each_network_gets_the_datas_shape_with_its_own_channels(plan_of):
    plan = plan_of("nets.py:grey", vary={"model.name": ["nets.py:colour"], "data.size": [[16, 8]]})
    document = plan_document(plan)
    assert [x["shape"] for x in document["variants"]] == [[1, 8, 24], [3, 8, 24], [1, 16, 8]]
    assert (plan.spec.data.size, plan.spec.train.crop) == ([8, 24], 1)
    assert "nets.py:grey takes one channel, so it gets the grey as it is." in document["notes"]
    assert "grey, 8 × 24 (height × width), and are used as they are" in shown(plan)


def test_a_network_for_squares_gets_one_unless_the_size_is_set(plan_of):
    plan = plan_of("nets.py:grey", vary={"model.name": ["nets.py:square"]})
    assert (plan.spec.data.size, plan.data.shape) == (8, [3, 8, 8])
    assert "nets.py:square does not take 8 × 24" in shown(plan)
    with pytest.raises(BadInput, match=r"shape \[\d, 1, 8, 24\].*another data.size"):
        plan_of("nets.py:square", data={"size": [8, 24]})
    with pytest.raises(BadInput, match="there is no variant 'typo'"):
        plan_of("nets.py:square", against="typo")
    with pytest.raises(BadInput, match="vit_b_16 takes only square input, not 32 × 96"):
        plan_of("torchvision/vit_b_16", data={"size": [32, 96]})


def test_the_plan_names_the_guessers_score_the_folds_and_the_margin(plan_of):
    plan = plan_of("nets.py:grey", seeds=2, data={"folds": 5})
    assert "always answering 'normal' scores 83.3% accuracy" in shown(plan)
    assert "normal 50, rare 10" in shown(plan)
    assert "1 variant × 2 seeds × 5 folds = 10 trainings" in shown(plan)
    plan = plan_of("nets.py:grey", metric="log_loss", margin=2, swap={"to": "gelu"})
    assert "equivalent within 0.02 of log loss" in shown(plan)
    assert "uneven" not in " ".join(plan_notes(plan))


def test_predictions_on_the_test_files_are_the_stored_ones(scans, hsx, runs, tmp_path):
    (spec := scans.with_name("a.toml")).write_text(
        """seeds = 1
        device = "cpu"
        metric = "log_loss"
        data = { source = "scans", size = [12, 20], folds = 2 }
        model.name = "nets.py:grey"
        train = { epochs = 1, lr = 0.001 }
        variants.padded = { "data.fit" = "pad", "model.name" = "nets.py:colour" }"""
    )
    run_id = hsx.json("run", spec)["id"]
    run = api.open_run(run_id)
    files = read_examples(RunFolder(runs / run_id).examples).names
    for variant, fit, channels in (("baseline", "stretch", 1), ("padded", "pad", 3)):
        run.export(tmp_path / f"{fit}.safetensors", variant=variant)
        with safe_open(tmp_path / f"{fit}.safetensors", "np") as file:
            stated = {key: json.loads(text) for key, text in file.metadata().items()}
        assert (stated["shape"], stated["fit"]) == ([channels, 12, 20], fit)
        assert (len(stated["mean"]), stated["metric"]) == (channels, "log_loss")

        stored = run.predictions(variant)
        own = stored.folds == stated["fold"] - 1
        found = run.load_model(variant).classify([files[x] for x in stored.examples[own]])
        probabilities = [list(each.probabilities.values()) for each in found]
        np.testing.assert_allclose(probabilities, stored.probabilities[own], atol=1e-5)
