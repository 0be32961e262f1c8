from statistics import fmean

import numpy as np
import pytest

from engine.experiments.study.evidence import EvidenceReader
from engine.records.config import Input, TrialConfig
from engine.records.data import DataInfo
from engine.records.network import Network
from engine.records.predictions import Predictions, pack_predictions
from engine.records.run import Outcome, Run, Trial, Variant
from engine.results.across_runs import members_of, verdicts_across
from engine.spec import Data, Spec, Train
from engine.store.folder import RunFolder
from engine.training.jobs import PREDICTIONS

IMAGES = 1000
BASE, GOOD, NEAR = [80.0, 80.4, 79.8], [90.1, 90.2, 90.0], [80.3, 80.1, 80.2]


@pytest.fixture
def study(tmp_path):
    """Make a run. A variant's name stands for its config, so equal names and scores are reuse."""

    def make(id, seed=0, test="t", whole="w", **scores):
        counts = {"train": 1, "val": 100, "test": IMAGES}
        shared = {"shape": [3, 8, 8], "mean": [0], "std": [1], "fingerprint": whole}
        data = DataInfo(video=False, classes=["a"], counts=counts, test_fingerprint=test, **shared)
        spec = Spec(seed=seed, data=Data().model_copy(update={"source": "/photos"}))
        run, folder = Run(id=id, created=1, spec=spec, data=data), RunFolder(tmp_path / id)
        for name, own in scores.items():
            setup = {"network": Network(model=name), "train": Train()}
            run.variants[name] = Variant(name=name, **setup)
            for number, score in enumerate(own, seed):
                given = Input(split=Data(), classes=2, **shared)
                config = TrialConfig(**setup, role="seed", seed=number, input=given)
                trial = run.trials[f"{name}{number}"] = Trial.of(f"{name}{number}", name, config)
                trial.status = "finished" if score else "diverged"
                if score:
                    results = {"val": {"accuracy": score - 1}, "test": {"accuracy": score}}
                    trial.outcome = Outcome(**results, best_epoch=1, train_seconds=1, params=1)
                    right = (np.arange(IMAGES) < round(score * IMAGES / 100)).astype(int)
                    said = Predictions([(np.ones(IMAGES, int), right)], is_video=False)
                    folder.trial(trial.id).mkdir(parents=True)
                    (folder.trial(trial.id) / PREDICTIONS).write_bytes(
                        pack_predictions({"test": said})
                    )
        return run, EvidenceReader(folder, run)

    return make


def rows_of(*studies, against=None):
    members = members_of({x.id: x for x, _ in studies}, {x.id: own for x, own in studies})
    return {row["variant"]: row for row in verdicts_across(members, against).rows}


def interval(row):
    return pytest.approx((row["low"], row["high"]))


def test_a_variant_of_another_run_is_judged_as_if_they_were_one_study(study):
    apart = rows_of(study("a", baseline=BASE), study("b", good=GOOD))["b: good"]
    together = rows_of(study("c", baseline=BASE, good=GOOD))["c: good"]
    assert apart["delta"] == pytest.approx(fmean(GOOD) - fmean(BASE))
    assert (apart["low"], apart["high"]) == interval(together)
    assert (apart["verdict"], apart["val"]) == ("better", pytest.approx(fmean(GOOD) - 1))


def test_any_variant_can_be_the_reference(study):
    rows = rows_of(study("a", baseline=BASE), study("b", good=GOOD), against="b: good")
    assert (rows["a: baseline"]["verdict"], rows["b: good"]["remark"]) == ("worse", "the reference")


def test_reused_trials_count_once(study):
    rows = rows_of(study("a", baseline=BASE, near=NEAR), study("b", baseline=BASE, good=GOOD))
    once = rows_of(study("c", baseline=BASE, near=NEAR, good=GOOD))
    assert (rows["b: good"]["low"], rows["b: good"]["high"]) == interval(once["c: good"])
    assert rows["b: baseline"]["delta"] is None
    assert rows["b: baseline"]["remark"] == "same trials as a: baseline"


def test_equal_scores_from_other_training_are_other_trials(study):
    again = study("b", baseline=BASE)
    for trial in again[0].trials.values():
        trial.losses = [0.5]
    assert rows_of(study("a", baseline=BASE), again)["b: baseline"]["delta"] == 0


def test_a_variant_gains_the_further_seeds_of_its_twin(study):
    rows = rows_of(study("a", baseline=BASE), study("b", baseline=[*BASE, 70], good=[*GOOD, 90]))
    assert rows["b: good"]["delta"] == pytest.approx(fmean([*GOOD, 90]) - fmean([*BASE, 70]))
    assert rows["a: baseline"]["remark"] == "the reference; with 1 seed of b: baseline"


def test_examples_in_an_unknown_order_are_not_paired(study):
    base = study("a", baseline=BASE)
    paired = rows_of(base, study("b", good=GOOD))["b: good"]
    unpaired = rows_of(base, study("c", whole="renamed", good=GOOD))["c: good"]
    assert "seed noise only" in unpaired["remark"]
    assert "seed noise only" not in paired["remark"]
    assert unpaired["low"] > paired["low"]


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"test": "other", "good": GOOD}, "other test data"),
        ({"test": "", "whole": "old", "good": GOOD}, "cannot tell"),
        ({"seed": 10, "good": GOOD}, "no seed in common"),
        ({"seed": 1, "good": GOOD}, "2 seeds in common"),
        ({"good": []}, "no finished seed"),
        ({"good": [None] * 3}, "diverged"),
    ],
)
def test_a_row_without_an_interval_says_why(study, other, reason):
    row = rows_of(study("a", baseline=BASE), study("b", **other))["b: good"]
    assert row["low"] is None
    assert reason in row["remark"]


def test_a_reference_without_a_score_gives_no_verdict(study):
    rows = rows_of(study("a", baseline=BASE, lost=[None]), against="a: lost")
    assert rows["a: baseline"]["remark"] == "the reference has no seeds to pair"
