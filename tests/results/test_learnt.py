import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import hsx as library
from engine.accelerate import rewrite
from engine.records.learnt import Learnt
from engine.records.network import Network
from engine.records.run import Outcome, Run, Trial, Variant
from engine.results.learnt import learnt_table
from engine.spec import Spec, Train
from engine.store.folder import RunFolder
from engine.store.reading import load_run
from engine.training.learnt import initial_means, read_learnt


def run_of(*seeds):
    run = Run(id="r", created=0, spec=Spec())
    run.variants["v"] = Variant(name="v", network=Network(model="resnet18"), train=Train())
    for seed, learnt in enumerate(seeds):
        outcome = Outcome(val={}, best_epoch=1, train_seconds=1, params=1, learnt=learnt)
        run.trials[f"t{seed}"] = Trial(
            id=f"t{seed}", variant="v", seed=seed, planned_epochs=1, outcome=outcome
        )
    return run


def slope(site, mean, count=1):
    return Learnt(
        site=site, parameter="weight", count=count, initial=0.25, mean=mean, min=mean, max=mean
    )


def test_a_run_without_parameters_in_its_activations_has_no_table():
    assert learnt_table(run_of([])) is None


def test_a_row_holds_the_mean_and_the_extremes_of_the_seeds():
    (row,) = learnt_table(run_of([slope("relu", 0.1)], [slope("relu", 0.4)])).rows
    figures = [row[key] for key in ("count", "initial", "mean", "min", "max")]
    assert figures == pytest.approx([1, 0.25, 0.25, 0.1, 0.4])


def test_a_value_that_is_not_finite_shows_as_missing():
    (row,) = learnt_table(run_of([slope("relu", 0.1)], [slope("relu", float("inf"))])).rows
    assert row["mean"] is None


def test_few_sites_have_a_row_each_and_many_are_pooled_by_module_or_range():
    def labels(sites):
        rows = learnt_table(run_of([slope(site, 0.1) for site in sites])).rows
        assert sum(row["count"] for row in rows) == len(sites)
        return [row["sites"] for row in rows]

    few = [f"layer.{number}" for number in range(17)]
    assert labels(few) == few
    nested = [f"blocks.{stage}.{block}.act" for stage in range(4) for block in range(24)]
    assert labels(nested) == ["blocks.0", "blocks.1", "blocks.2", "blocks.3"]
    flat = labels([f"act#{number}" for number in range(1, 97)])
    assert (len(flat), flat[0], flat[-1]) == (20, "act#1 to act#5", "act#96")


def test_a_pooled_mean_counts_each_channel_once():
    pairs = [("a", 0.0, 1), ("b", 1.0, 3)]
    learnt = [slope(f"layer{k}.{name}", mean, n) for k in range(12) for name, mean, n in pairs]
    assert {row["mean"] for row in learnt_table(run_of(learnt)).rows} == {0.75}


def test_a_rewritten_convolution_in_an_activation_is_read_whole(tmp_path):
    (tmp_path / "acts.py").write_text(
        "from torch import nn\ndef mix(width): return nn.Conv2d(width, width, 3, padding=1)\n"
    )
    model, x = nn.Sequential(nn.Conv2d(3, 4, 2), nn.ReLU(), nn.PReLU()), torch.randn(2, 3, 2, 2)
    library.swap_activations(model, x, f"{tmp_path}/acts.py:mix", "1")
    weight, initial = model[1].weight.detach().clone(), initial_means(model)
    rewrite(model, x)
    assert model[1].weight.numel() < weight.numel()
    kernel, _, own = read_learnt(model, initial)
    assert (kernel.site, kernel.parameter, kernel.count) == ("1", "weight", 4 * 4 * 9)
    assert [kernel.mean, kernel.max] == pytest.approx([kernel.initial, weight.max().item()])
    assert (own.site, own.mean) == ("2", 0.25)


def test_a_study_records_the_slopes_that_its_weights_hold(tiny_study, tmp_path):
    run = library.run(tiny_study, {"swap.to": ["prelu(channels)"], "seeds": 1})
    run.export(tmp_path / "net.safetensors", "prelu(channels)@all")
    weights = load_file(tmp_path / "net.safetensors")
    rows = learnt_table(load_run(RunFolder(run.path))).rows
    assert [(row["variant"], row["count"], row["initial"]) for row in rows] == [
        ("prelu(channels)@all", count, 0.25) for count in (8, 16)
    ]
    for row in rows:
        slopes = weights[f"{row['sites']}.weight"]
        expected = [each.item() for each in (slopes.mean(), slopes.min(), slopes.max())]
        assert [row["mean"], row["min"], row["max"]] == pytest.approx(expected)
        assert row["min"] < row["max"]
