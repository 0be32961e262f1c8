"""Whole runs of temporal networks, from a folder to predictions and exports."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors import safe_open

import hsx as api
from engine.base.errors import BadInput
from engine.experiments.plan import make_plan
from engine.spec import Spec

PHASES = ["idle", "cut", "sew"]
SMALL = {
    "seeds": 1,
    "workers": 1,
    "device": "cpu",
    "model.name": "tcn",
    "tcn.layers": 2,
    "tcn.width": 16,
    "train.epochs": 2,
    "train.lr": 0.02,
    "train.precision": "fp32",
    "train.rewrites": False,
    "phases.clips_per_epoch": 30,
}
EYE = [{"type": "Conv", "filters": 4}, {"type": "FC", "activation": "softmax"}]
NEEDLE = {"data.source": "needle", "data.size": 16, "phases.fps": 0.5}


def write_video(folder, name, lengths, random):
    """Each phase lifts one feature, all of them far from zero and on a small scale."""
    labels = np.repeat(range(3), lengths)
    features = 100 + 0.1 * (np.eye(5)[labels] + 0.1 * random.standard_normal((len(labels), 5)))
    np.save(folder / "features" / f"{name}.npy", features.T)
    (folder / "groundTruth" / f"{name}.txt").write_text("\n".join(PHASES[x] for x in labels))


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """A run on given features in two given folds, and their folder."""
    folder, random = tmp_path_factory.mktemp("given"), np.random.default_rng(0)
    for part in ("features", "groundTruth", "splits"):
        (folder / part).mkdir()
    for number in range(10):
        write_video(folder, f"case{number}", random.integers(8, 20, 3), random)
    for fold in (1, 2):
        names = [f"case{number}.txt" for number in range(fold - 1, 10, 2)]
        (folder / "splits" / f"test.split{fold}.bundle").write_text("\n".join(names))
    settings = SMALL | {"data.source": folder, "swap.to": ["hardswish"]}
    return api.run("default", settings, runs=folder.with_name("given-runs")), folder


def test_given_features_are_learnt_and_every_video_is_tested_once(given):
    variants = given[0].results()["variants"]
    assert [variant["name"] for variant in variants] == ["baseline", "hardswish@all"]
    for variant in variants:
        assert variant["accuracy"] > 90
        assert sorted(x["name"] for x in variant["videos"]) == [f"case{n}" for n in range(10)]


def test_new_features_are_segmented_at_their_true_boundaries(given, tmp_path):
    for part in ("features", "groundTruth"):
        (tmp_path / part).mkdir()
    write_video(tmp_path, "new", [12, 30, 9], np.random.default_rng(1))
    segments = given[0].load_model().segment(tmp_path / "features" / "new.npy").segments
    assert [segment.phase for segment in segments] == PHASES
    assert [segment.end_frame for segment in segments] == pytest.approx([11, 41, 50], abs=1)
    assert {segment.end_seconds for segment in segments} == {None}


def test_the_onnx_file_takes_any_length_and_the_metadata_give_its_input(given, tmp_path):
    run, folder = given
    for name in ("net.onnx", "net.safetensors"):
        run.export(tmp_path / name)
    with safe_open(tmp_path / "net.safetensors", "np") as file:
        mean, std = (np.float32(json.loads(file.metadata()[key])) for key in ("mean", "std"))
    session, trained = onnxruntime.InferenceSession(tmp_path / "net.onnx"), run.load_model()
    for path in sorted((folder / "features").iterdir())[:3]:
        features = trained.features(path)
        inputs = {session.get_inputs()[0].name: ((features - mean) / std).T[None]}
        with torch.no_grad():
            expected = trained.module(trained.normalise(features))
        np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-3)


def test_settings_that_a_temporal_network_cannot_follow_make_no_variants(given):
    idle = {"model.weights": ["pretrained"], "phases.clip_length": [4], "data.size": [32]}
    sections = {"data": {"source": str(given[1])}, "model": {"name": "tcn"}}
    plan = make_plan(Spec.model_validate(sections | {"vary": idle | {"tcn.stages": [1]}}))
    assert [variant.name for variant in plan.variants] == ["baseline", "tcn.stages=1"]
    assert len(plan.left_out) == 3


@pytest.fixture(scope="module")
def beside_x3d(tmp_path_factory):
    """A run on frames, in which a temporal network and X3D stand side by side."""
    x3d = {"model.name": "x3d_xs", "phases.clip_length": 4, "phases.clips_per_epoch": 8}
    settings = SMALL | NEEDLE | {"model.backbone": "eye", "model.genomes": {"eye": EYE}}
    settings |= {"variants": {"x3d": x3d}, "train.epochs": 1}
    return api.run("default", settings, runs=tmp_path_factory.mktemp("frames"))


def test_a_temporal_network_and_x3d_are_scored_on_the_same_frames(beside_x3d):
    temporal, clips = (beside_x3d.predictions(name, 0) for name in ("baseline", "x3d"))
    np.testing.assert_array_equal(temporal.pooled[0], clips.pooled[0])
    recipes = [x["trials"][0]["config"]["train"] for x in beside_x3d.results()["variants"]]
    assert [recipe["optimizer"] for recipe in recipes] == ["adamw", "sgd"]


def test_a_runs_network_is_a_backbone_unless_it_has_seen_the_test_videos(tmp_path):
    x3d = {"model.name": "x3d_xs", "phases.clip_length": 4, "phases.clips_per_epoch": 8}
    common = {key: value for key, value in SMALL.items() if not key.startswith("tcn.")}
    earlier = api.run("default", common | NEEDLE | x3d | {"train.epochs": 1})
    settings = SMALL | NEEDLE | {"model.backbone": earlier.id, "train.epochs": 1}
    with pytest.raises(BadInput, match=r"trained or validated on .* holds out as test"):
        api.run("default", settings | {"data.folds": 3})

    later = api.run("default", settings)
    shutil.rmtree(earlier.path)
    for number in range(6):
        Image.new("RGB", (16, 16), (40 * number, 0, 0)).save(tmp_path / f"{number}.png")
    features = later.load_model().features(tmp_path)
    assert len(np.unique(features, axis=0)) == 6
