import numpy as np
import pytest

from engine.experiments.study.tuning import choose_recipe
from engine.phases.decoders import candidates
from engine.phases.probabilities import (
    TrialProbabilities,
    VideoProbabilities,
    pool_probabilities,
    read_probabilities,
    write_probabilities,
)
from engine.phases.sweep import sweep
from engine.phases.viterbi import learn_transitions
from engine.records.events import EpochEnded, TrialStarted
from engine.records.predictions import read_predictions
from engine.records.run import FoldOutcome, Outcome, Run, Trial
from engine.spec import Spec
from engine.training.jobs import FOLDS, PREDICTIONS, WEIGHTS
from tests.training.test_trial import events_of, job_for


@pytest.fixture(scope="module")
def whole(tiny_study, tmp_path_factory):
    job = job_for(tiny_study, "data.folds=3", "train.epochs=2", "data.subset=400")
    folder = tmp_path_factory.mktemp("folds")
    return job, folder, events_of(job, folder)


def test_a_seed_tests_every_image_once_and_is_scored_on_them_together(whole):
    _, folder, events = whole
    outcome, stored = events[-1].outcome, read_predictions(folder / PREDICTIONS, "test")
    assert stored.examples.tolist() == list(range(1797))
    right = np.equal(*stored.pooled)
    assert outcome.test["accuracy"] == pytest.approx(100 * right.mean())
    by_fold = [100 * right[stored.folds == fold].mean() for fold in range(3)]
    assert [fold.test["accuracy"] for fold in outcome.folds] == pytest.approx(by_fold)
    assert outcome.kept_fold == np.argmax([fold.val["accuracy"] for fold in outcome.folds])
    epochs = [(x.epoch.number, x.epoch.fold) for x in events if isinstance(x, EpochEnded)]
    assert epochs == [(1, 0), (2, 0), (3, 1), (4, 1), (5, 2), (6, 2)]


@pytest.mark.parametrize(("is_damaged", "kept_epochs"), [(False, 3), (True, 0)])
def test_a_trial_resumes_within_a_fold_to_the_same_result(
    whole, tmp_path, monkeypatch, is_damaged, kept_epochs
):
    job, folder, events = whole
    monkeypatch.setenv("HSX_CHECKPOINT_SECONDS", "0")
    with pytest.raises(InterruptedError):
        events_of(job, tmp_path, interrupt_at=4)
    if is_damaged:
        (tmp_path / FOLDS).write_bytes((tmp_path / FOLDS).read_bytes()[:-9] + bytes(9))
    resumed = events_of(job, tmp_path)
    assert len(next(x for x in resumed if isinstance(x, TrialStarted)).epochs) == kept_epochs
    assert resumed[-1].outcome.folds == events[-1].outcome.folds
    assert resumed[-1].outcome.test == events[-1].outcome.test
    assert (tmp_path / WEIGHTS).read_bytes() == (folder / WEIGHTS).read_bytes()


def test_each_fold_picks_its_recipe_on_its_own_validation_data():
    def probe(*scores):
        folds = [FoldOutcome(val={"accuracy": x}, best_epoch=1) for x in scores]
        pooled = {"accuracy": np.mean(scores)}
        outcome = Outcome(val=pooled, folds=folds, best_epoch=1, train_seconds=1, params=1)
        return Trial(id="p", variant="v", seed=0, planned_epochs=3, outcome=outcome)

    run = Run(id="r", created=0, spec=Spec())
    tuned = choose_recipe(run, "v", [probe(99, 70, 70), probe(10, 71, 71)])
    assert (tuned.by_fold, tuned.chosen) == ([0, 1, 1], 1)


def test_each_fold_decodes_its_test_videos_as_its_own_validation_chose(tmp_path):
    steady, flickering = np.zeros(12, int), np.arange(12) % 4 // 3

    def fold(number, val_truth):
        said = np.eye(2)[flickering] * 0.6 + 0.2
        videos = [
            VideoProbabilities(f"v{1 - number}", "val", said, val_truth, example=1 - number),
            VideoProbabilities(f"v{number}", "test", said, steady, example=number),
        ]
        return TrialProbabilities(["a", "b"], 1, None, learn_transitions([val_truth], 2), videos)

    pooled = pool_probabilities([fold(0, steady), fold(1, flickering)], kept=1)
    write_probabilities(tmp_path / "p.npz", pooled)
    result, said = sweep(read_probabilities(tmp_path / "p.npz"), candidates([1, 8], False), kept=1)
    assert result.decoder == result.fold_decoders[1] == "raw" != result.fold_decoders[0]
    assert [x.tolist() for _, x in said["test"].pairs] == [steady.tolist(), flickering.tolist()]
    assert result.metrics["accuracy"] == 100 * 21 / 24
