"""Studies in ONNX Runtime, and studies that train nothing."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy import stats
from torch import nn

import hsx as api
from engine.base.cache import silent
from engine.base.errors import BadInput
from engine.experiments.inputs import gather
from engine.experiments.plan import make_plan
from engine.experiments.scheduler import Scheduler
from engine.experiments.study.statistics import Evidence, Rules, compare
from engine.models import onnx_graph
from engine.models.conversion_errors import refusing
from engine.records.identity import trial_key
from engine.records.predictions import read_predictions
from engine.results.choice import choose
from engine.results.trained import Trained
from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.journal import Journal, write_database
from engine.store.reading import load_run
from engine.training.images import ImageLoader
from engine.training.jobs import PREDICTIONS, WEIGHTS, WorkerContext
from engine.training.trial import execute_job
from tests.training.test_trial import events_of, job_for

INT8 = "runtime=onnxruntime-int8"


def changed(job, **changes):
    return replace(job, config=job.config.model_copy(update=changes))


@pytest.fixture(scope="module")
def job(tiny_study):
    return job_for(tiny_study, "train.epochs=1")


def run_here(spec, path):
    """Do a run's jobs in this process, which saves starting a coordinator and a worker."""
    path.mkdir()
    folder = RunFolder(path)
    write_database(folder, make_plan(spec).as_run(path.name))
    with closing(Journal(folder)) as journal:
        inputs, prepared = gather(journal.run, path, silent)
        journal.record(prepared)
        scheduler = Scheduler(journal, inputs)
        while job := scheduler.next_job():
            execute_job(job, WorkerContext(folder.trial(job.id), "cpu", "cpu", journal.record))
            scheduler.job_ended(job)
    return api.open_run(path.name, runs=path.parent)


def test_an_int8_study_scores_and_exports_the_quantised_network(
    tiny_study, tmp_path, make_images, monkeypatch
):
    monkeypatch.setattr("engine.base.child._is_child", True)
    pets = make_images(tmp_path / "pets", each=30)
    settings = [INT8, "seeds=1", f"data.source={pets}", "data.folds=3", "train.epochs=1"]
    run = run_here(load_spec(tiny_study, [*settings, "swap.to="]), tmp_path / "0123abcd")
    [variant] = run.results()["variants"]
    assert run.results()["runtime"] == "onnxruntime-int8"
    assert variant["latency_ms"] > 0
    assert 0 < abs(variant["metrics"]["log_loss"] - variant["float"]["metrics"]["log_loss"]) < 0.05

    run.export(tmp_path / "net.onnx", int8=True)
    graph = onnx.load(tmp_path / "net.onnx")
    kernels = [x for x in graph.graph.initializer if len(x.dims) == 4]
    assert kernels and all(x.data_type == onnx.TensorProto.INT8 for x in kernels)
    about = {each.key: json.loads(each.value) for each in graph.metadata_props}
    folder = RunFolder(run.path)
    files = sorted(pets.rglob("*.png"))
    inputs = Trained(choose(folder, load_run(folder))).preprocess(files).numpy()
    logits = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"input": inputs})[0]
    stored = read_predictions(run.path / "trials" / "v0-seed0" / PREDICTIONS, "test")
    own = stored.folds == about["fold"] - 1
    found = torch.tensor(logits).softmax(1).numpy()[stored.examples[own]]
    assert np.allclose(found, stored.probabilities[own], atol=1e-6)


def test_int8_trains_as_float_does_and_calibrates_on_training_images(job, tmp_path, monkeypatch):
    from engine.models import quantisation

    seen, quantise = [], quantisation.quantise
    monkeypatch.setattr(
        quantisation, "quantise", lambda graph, xs: seen.extend(xs) or quantise(graph, seen)
    )
    plain = events_of(job, tmp_path / "float")[-1].outcome
    quantised = events_of(changed(job, runtime="onnxruntime-int8"), tmp_path / "int8")[-1].outcome
    assert (quantised.float_val, quantised.float_test) == (plain.val, plain.test)
    loader = ImageLoader(job.config, job.files, torch.device("cpu"))
    images = loader.preprocessor.plain(next(loader.batches("train", 10**6))[0])
    known = {image.numpy().tobytes() for image in images}
    assert len(torch.cat(seen)) == 256
    assert all(image.numpy().tobytes() in known for image in torch.cat(seen))


def test_only_int8_trials_differ_from_torch_s_for_reuse(job):
    runtimes = ("torch", "onnxruntime", "onnxruntime-int8")
    keys = [trial_key(changed(job, runtime=x).config, "") for x in runtimes]
    assert keys[0] == keys[1] != keys[2]


def test_a_worker_does_not_train_a_network_over_the_limit(job, tmp_path):
    limited = changed(job, runtime="onnxruntime", measures=["latency_ms"], max_latency_ms=1e-6)
    [end] = events_of(limited, tmp_path)
    assert end.status == "too slow" and end.refused_latency_ms > 1e-6


def test_a_graph_that_computes_something_else_is_refused(monkeypatch):
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    monkeypatch.setattr(onnx_graph, "_exported", onnx_graph._traced)  # The other takes seconds.
    with (
        pytest.raises(BadInput, match=r"mine cannot run in ONNX Runtime: .* differ from torch"),
        refusing("mine", "onnxruntime"),
    ):
        onnx_graph.convert(Branching(), torch.ones(2, 3), -torch.ones(4, 3))


def test_the_plan_names_the_command_that_installs_a_missing_extra(tiny_study, monkeypatch):
    monkeypatch.setattr("engine.spec.runtimes.find_spec", lambda x: None if "onnx" in x else x)
    with pytest.raises(BadInput, match="-m pip install onnx onnxruntime onnxscript`"):
        make_plan(load_spec(tiny_study, [INT8]))


def test_no_epochs_score_the_starting_weights(job, tmp_path):
    trained = events_of(job, tmp_path / "first")[-1].outcome
    idle = changed(job, seed=5, train=job.config.train.model_copy(update={"epochs": 0}))
    files = replace(job.files, weights={"tiny": tmp_path / "first" / WEIGHTS})
    scored = events_of(replace(idle, files=files), tmp_path / "second")[-1].outcome
    assert scored.test == pytest.approx(trained.test, abs=1e-4)


def test_no_epochs_from_scratch_take_one_seed_and_give_no_verdict(tiny_study):
    plan = make_plan(load_spec(tiny_study, ["train.epochs=0", "seeds=auto", "swap.to="]))
    assert plan.trials == plan.most_trials == 1
    assert all(variant.untrained for variant in plan.variants)
    luck = {k: Evidence(dict.fromkeys(range(3), x), is_chance=True) for k, x in enumerate((5, 20))}
    assert compare(luck, 0, Rules(1.0, 10, 0.1))[1].verdict is None


def test_networks_that_no_seed_changes_get_the_paired_t_interval():
    base, other = 100.0 * (np.random.default_rng(0).random((2, 500)) < [[0.8], [0.6]])
    evidence = {
        name: Evidence({0: x.mean()}, units={0: x}, is_fixed=True)
        for name, x in {"base": base, "other": other}.items()
    }
    found = compare(evidence, "base", Rules(1.0, 10, 0.2))["other"]
    assert found.interval == pytest.approx(stats.ttest_rel(other, base).confidence_interval())
    assert (found.verdict, found.wants_seed) == ("worse", False)
