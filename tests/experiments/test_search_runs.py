"""Searches through the real command, with real training."""

import json

import pytest
from safetensors import safe_open

from engine.data.sources import Outline
from engine.experiments.plan import make_plan
from engine.spec.reading import load_spec

SMALL = """
kind = "search"
device = "cpu"
workers = 1
data.subset = 200
train.epochs = 2

[search]
population = 2
generations = 2
epochs = 2
screening_epochs = 1
"""
ACTIVATIONS = """
space = "activations"
finalists = "fittest"
weights = { robustness = 0.1, scalability = 0.1 }

[model]
name = "tiny"
genomes.tiny = [{ type = "Conv", filters = 8 }, { type = "Residual", filters = 8, stride = 2 }]
"""
MEASURES = ("accuracy", "latency_ms", "memory_mb", "params", "flops")


def search(hsx, tmp_path, text):
    (tmp_path / "search.toml").write_text(SMALL + text)
    return hsx.json("run", tmp_path / "search.toml", "--headless")


def test_a_block_search_measures_its_front_and_tests_only_its_finalists(hsx, tmp_path):
    result = search(hsx, tmp_path, "max_depth = 3\nmax_flops = 300_000")
    assert result["status"] == "finished"
    assert result == hsx.json("show", "last")
    assert [len(result[key]) for key in ("candidates", "generations")] == [4, 2]
    for entry in result["front"]:
        assert all(entry[name] > 0 for name in MEASURES)
        assert entry["robustness"] is None
        assert entry["id"] in hsx("show", "last").stdout
    assert result["finalists"]
    for name in ("net.json", "net.safetensors"):
        hsx("export", "last", "--to", tmp_path / name)
    with safe_open(tmp_path / "net.safetensors", "numpy") as file:
        about = {key: json.loads(text) for key, text in file.metadata().items()}
    assert about["genome"] == json.loads((tmp_path / "net.json").read_text())
    assert about["variant"] == result["chosen"]["variant"]
    for entry in result["candidates"]:
        assert (entry["test_accuracy"] is not None) == bool(entry["roles"])


def test_an_activation_search_starts_from_the_model_and_measures_every_term(hsx, tmp_path):
    result = search(hsx, tmp_path, ACTIVATIONS)
    genomes = [entry["genome"] for entry in result["candidates"]]
    assert genomes[0] == {} and len({json.dumps(genome) for genome in genomes}) == 4
    # Convolutions of 8 x 8 x 3 x 8 x 9, twice 4 x 4 x 8 x 8 x 9, a shortcut, and the output.
    assert result["front"][0]["flops"] == 13_824 + 2 * 9_216 + 1_024 + 80
    for entry in result["candidates"]:
        assert entry["robustness"] <= entry["accuracy"]
        assert None not in (entry["scaled_accuracy_change"], entry["scaled_cost_change"])


@pytest.mark.parametrize("preset", ["demo-search", "evolve-cifar100", "evolve-cifar100-paper"])
def test_a_search_preset_makes_a_plan(preset, monkeypatch):
    monkeypatch.setattr("engine.experiments.plan.outline", lambda spec: Outline([3, 32, 32], 100))
    assert make_plan(load_spec(preset)).spec.kind == "search"


def test_the_block_study_has_nine_blocks_alone_and_in_all_pairs(monkeypatch):
    monkeypatch.setattr("engine.experiments.plan.outline", lambda spec: Outline([3, 32, 32], 100))
    variants = {each.name: each for each in make_plan(load_spec("block-study")).variants}
    assert len(variants) == 1 + 9 + 36
    kinds = [block["type"] for block in variants["+SEBlock+CBAM"].network.genome["blocks"]]
    assert kinds[3:7] == ["Conv", "SEBlock", "CBAM", "Pooling"]
