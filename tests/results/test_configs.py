"""A trial is a complete value, and nothing differs between two of them unseen."""

from dataclasses import replace

import pytest

import hsx as api
from engine.experiments.plan import make_plan
from engine.records.network import Network
from engine.records.run import Variant, differences
from engine.results.report.methods import methods
from engine.results.setup_notes import changes
from engine.runner.launch import launch
from engine.spec import Train
from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.reading import load_run
from hsx_tui.views.plan import plan_view
from hsx_tui.views.run import run_view
from tests.views.test_study import printed

GENOMES = """
seeds = 2
keep = "all"
train.epochs = 2
[model]
name = "mine"
others = ["rival"]
genomes.mine = { batch_size = 32, blocks = [{ type = "Conv" }, { type = "Dropout" }] }
genomes.rival = [{ type = "Conv", filters = 6 }]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The plan and the run of two genomes, and of a twin that equals the first."""
    folder = tmp_path_factory.mktemp("configs")
    (folder / "study.toml").write_text(GENOMES)
    plan = make_plan(load_spec(folder / "study.toml"))
    twin = plan.variants[0].model_copy(update={"name": "twin"})
    plan = replace(plan, variants=[*plan.variants, twin])
    return plan, api.Run(launch(plan, folder / "runs").path).wait()


def test_equal_configs_give_a_difference_of_exactly_zero(study):
    baseline, _, twin = study[1].results()["variants"]
    assert [x["config"] for x in twin["trials"]] == [x["config"] for x in baseline["trials"]]
    assert (twin["delta"], twin["differences"], twin["metrics"]) == (0, {}, baseline["metrics"])


def test_plan_result_and_methods_name_a_batch_size_that_a_genome_brought(study):
    plan, handle = study
    run = load_run(RunFolder(handle.path))
    for text in (printed(plan_view(plan), 200), printed(run_view(run, "", 200), 200), methods(run)):
        assert "model (rival, not mine); blocks 1 to " in text
        assert "train.batch_size (128, not 32)" in text
    rival = handle.results()["variants"][1]
    assert rival["differences"]["train.batch_size"] == {"baseline": 32, "variant": 128}
    assert rival["trials"][0]["config"]["train"]["batch_size"] == 128


def test_every_recorded_score_follows_from_the_stored_predictions(study):
    handle = study[1]
    for variant in handle.results()["variants"]:
        for trial in variant["trials"]:
            test, val = (
                handle.predictions(variant["name"], trial["seed"], x) for x in ("test", "val")
            )
            assert api.score(test) == trial["metrics"]
            assert api.score(val)["accuracy"] == trial["val_accuracy"]


@pytest.mark.parametrize("name", Train.model_fields)
def test_a_difference_in_any_setting_of_the_recipe_is_found(name):
    base = Variant(name="", network=Network(model="resnet18"), train=Train())
    value = {"optimizer": "adamw", "schedule": "step", "precision": "fp32"}.get(name)
    value = not getattr(base.train, name) if value is None else value
    other = Variant(
        name="", network=base.network, train=base.train.model_copy(update={name: value})
    )
    assert list(differences(base, other)) == [f"train.{name}"]


def variant(**network):
    return Variant(name="v", network=Network(**{"model": "net"} | network), train=Train())


CONV = {"type": "Conv", "filters": 8}


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({}, {"swaps": {"a": "gelu", "b": "gelu"}}, "gelu at 2 sites"),
        (
            {"swaps": {"a": "mish"}},
            {"model": "x"},
            "model (x, not net); stock activations (not mish at 1 site)",
        ),
        (
            {"genome": {"blocks": [CONV, CONV]}},
            {"genome": {"blocks": [CONV, {"type": "BatchNorm"}, CONV]}},
            "BatchNorm added as block 2",
        ),
        (
            {"genome": {"blocks": [CONV]}},
            {"genome": {"blocks": [CONV], "dropout": 0.4}},
            "dropout (0.4, not 0)",
        ),
        (
            {"genome": {"blocks": [CONV]}},
            {"genome": {"blocks": [CONV | {"filters": 16}]}},
            "block 1 (Conv(16,",
        ),
        (
            {},
            {"normalisation": ([0, 0, 0], [1, 2, 3])},
            "input (mean 0, deviation 1 2 3, not the data's",
        ),
    ],
)
def test_a_difference_is_put_in_words(before, after, words):
    assert changes(variant(**before), variant(**after)).startswith(words)
