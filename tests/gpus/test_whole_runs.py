"""Whole runs, with real coordinators and workers, on made-up GPUs. No trial is lost to a device."""

import pytest

from engine.experiments.reuse import Reuser
from engine.store.index import find_run
from engine.store.reading import load_run
from engine.system import environment
from tests.gpus.driver import TORCH_CUDA
from tests.gpus.mock import Card, gpus  # noqa: F401
from tests.runner.observing import until

# ruff: noqa: F811

V100 = Card("Tesla V100", (7, 0), total_gb=32)
T4 = Card("Tesla T4", (7, 5), total_gb=16)
STUDY = """
seeds = 2
workers = 1
data.source = "{data}"
train = {{ epochs = 2, batch_size = 8, rewrites = false }}
model.name = "tiny"
model.genomes.tiny = [{{ type = "Conv", filters = 4 }}, {{ type = "FC", activation = "softmax" }}]
"""
SEARCH = """
kind = "search"
workers = 2
data.source = "{data}"
train = {{ epochs = 1, batch_size = 8, rewrites = false }}
search = {{ population = 4, generations = 1, epochs = 1, max_params = 5_000, max_flops = 50_000 }}
"""


@pytest.fixture(scope="module")
def specs(tmp_path_factory, make_images):
    folder = tmp_path_factory.mktemp("specs")
    data = make_images(folder / "pets", each=12)
    (folder / "study.toml").write_text(STUDY.format(data=data))
    (folder / "search.toml").write_text(SEARCH.format(data=data))
    return folder


def finished(runs):
    """The last run, which must have finished every trial without a restart."""
    folder = find_run(runs, "last")
    run, log = load_run(folder), folder.log.read_text()
    assert run.status == "finished", log
    assert {trial.status for trial in run.trials.values()} == {"finished"}, log
    assert "restarts" not in log
    return run


def used(run, field):
    return {getattr(trial, field) for trial in run.trials.values()}


def test_with_an_old_driver_auto_trains_on_the_cpu_and_says_how_to_mend_it(
    gpus, hsx, specs, runs, monkeypatch
):
    gpus.install(Card(), driver_cuda=12020)
    notes = " ".join(hsx.json("run", specs / "study.toml")["notes"])
    for words in ("driver on your system is too old", "whl/cu126", "went on with the CPU"):
        assert words in notes
    first = finished(runs)
    assert used(first, "device") == {"cpu"}
    assert "A100" not in first.provenance["device"]
    assert "whl/cu126" in hsx("show", "last").stdout

    hsx("run", specs / "study.toml", "--headless")
    assert used(finished(runs), "reused_from") == {first.id}

    done = hsx("predict", "last", specs / "pets/cat/0.png")
    assert "using the CPU" in done.stderr and "0.png" in done.stdout

    # This process must see the same build of torch as the mock's workers.
    monkeypatch.setattr(environment, "torch_cuda_version", lambda: TORCH_CUDA)
    monkeypatch.setattr(environment, "_software", environment._software.__wrapped__)
    begun, due = first.trials.values()
    for precision, found in [("fp32", [due.id]), ("bf16", [])]:
        trials = {begun.id: begun.model_copy(update={"precision": precision})}
        resumed = first.model_copy(update={"id": "resumed", "trials": trials})
        resumed.spec = first.spec.model_copy(update={"keep": "none"})
        assert list(Reuser(runs, resumed, gpu=lambda: None).find([due])) == found


def test_with_an_old_driver_cuda_is_refused(gpus, hsx, specs, runs):
    gpus.install(Card(), driver_cuda=12020)
    hsx("run", specs / "search.toml", "--set", "device=cuda", "--set", "workers=1", status=2)
    run = load_run(find_run(runs, "last"))
    assert "whl/cu126" in run.error
    assert not any(candidate.error for candidate in run.candidates.values())


def test_a_search_blames_no_genome_for_one_bad_card_of_two(gpus, hsx, specs, runs):
    gpus.install(Card(breaks_in_epoch=1), Card())
    hsx("run", specs / "search.toml", "--headless")
    run = finished(runs)
    assert {candidate.status for candidate in run.candidates.values()} == {"finished"}
    assert used(run, "device") == {"cuda:1"}
    assert run.device_notes[0].startswith("cuda:0 (NVIDIA A100) could not be used")


def test_of_mixed_cards_a_run_keeps_to_one_kind_that_works(gpus, hsx, specs, runs):
    gpus.install(T4, V100, Card(total_gb=24))
    hsx("run", specs / "study.toml", "--headless")
    run = finished(runs)
    assert gpus.tried() == ["GPU-1", "GPU-2"]
    assert (used(run, "device"), used(run, "precision")) == ({"cuda:2"}, {"bf16"})
    assert run.provenance["device"] == "NVIDIA A100"
    assert "no kernel image" in run.device_notes[-2]
    assert "left out cuda:0 (Tesla T4)" in run.device_notes[-1]


def test_a_run_waits_out_busy_cards_and_gives_an_exclusive_one_one_worker(gpus, hsx, specs, runs):
    training = Card(load=95, processes=1, free_gb=35)
    gpus.install(training, Card(mode="EXCLUSIVE_PROCESS", processes=1), Card(mode="PROHIBITED"))
    hsx("run", specs / "study.toml", "--set", "workers=4", "--detach")
    folder = find_run(runs, "last")
    until(lambda: "waiting for" in load_run(folder).progress.activity or not folder.is_alive())
    assert (load_run(folder).status, gpus.tried()) == ("queued", [])

    gpus.install(training, Card(mode="EXCLUSIVE_PROCESS"), Card(mode="PROHIBITED"))
    until(lambda: not folder.is_alive())
    assert used(finished(runs), "device") == {"cuda:1"}
    assert gpus.tried() == ["GPU-1"]


def test_a_search_runs_on_the_mig_slices_of_one_size(gpus, hsx, specs, runs):
    gpus.install(Card(slices=[5, 10, 10]))
    hsx("run", specs / "search.toml", "--set", "workers=1", "--headless")
    assert used(finished(runs), "gpu") == {"NVIDIA A100 MIG 10gb"}
    assert gpus.tried() == ["MIG-0-1"]


def test_a_run_whose_last_card_breaks_goes_on_with_the_cpu_in_its_precision(gpus, hsx, specs, runs):
    gpus.install(Card(breaks_in_epoch=2))
    hsx("run", specs / "study.toml", "--headless")
    run = finished(runs)
    assert (used(run, "device"), used(run, "precision")) == ({"cpu"}, {"bf16"})
    assert "keeps to bf16" in run.device_notes[-1]
    # This CPU gives the same configs fp32, so these trials must not stand in for its own.
    forecast = hsx.json("run", specs / "study.toml", "--set", "device=cpu", "--dry-run")["forecast"]
    assert not forecast["reused"]
