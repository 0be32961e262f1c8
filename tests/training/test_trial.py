from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from engine.base.cache import silent
from engine.data.sources import prepare
from engine.experiments.inputs import RunInputs
from engine.experiments.plan import make_plan
from engine.records.config import Input
from engine.records.events import EpochEnded, TrialEnded, TrialStarted
from engine.spec import Train
from engine.spec.reading import load_spec
from engine.spec.recipe import learning_rate
from engine.system.timing_lock import TimingLock
from engine.training import loop
from engine.training.augment import Preprocessor, draw_augmentation
from engine.training.jobs import CHECKPOINT, WEIGHTS, InputFiles, TrialJob, WorkerContext
from engine.training.trial import execute_job

WHOLE_RECIPE = (
    "train.resized_crop=0.5 train.trivial_augment=true train.colour_jitter=0.4 train.mixup=0.2 "
    "train.cutmix=1 train.ema=0.99 train.optimizer=adam train.clip_gradients=1 "
    "train.freeze=initial train.class_weights=sqrt"
)


def job_for(spec_file, *assignments):
    plan = make_plan(load_spec(spec_file, ["swap.to=", *assignments]))
    prepared = prepare(plan.spec, silent)
    inputs = RunInputs(prepared.info, InputFiles(prepared.entry, prepared.partition))
    return TrialJob("t", inputs.config(plan.spec, plan.variants[0]), inputs.files)


def events_of(job, folder, interrupt_at=None, device="cpu"):
    events = []

    def send(event):
        if isinstance(event, EpochEnded) and event.epoch.number == interrupt_at:
            raise InterruptedError
        events.append(event)

    execute_job(job, WorkerContext(folder, device, device, send))
    return events


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_small_network_learns_the_digits(tiny_study, tmp_path, precision):
    job = job_for(tiny_study, "train.epochs=8", "train.crop=0", f"train.precision={precision}")
    assert events_of(job, tmp_path)[-1].outcome.test["accuracy"] > 90


def test_a_quick_trial_writes_no_checkpoint(tiny_study, tmp_path, monkeypatch):
    monkeypatch.setattr(TimingLock, "clock", lambda self: 0.0)
    assert events_of(job_for(tiny_study), tmp_path)[-1].status == "finished"
    assert not (tmp_path / CHECKPOINT).exists()


def test_the_best_weights_outlast_later_epochs_and_a_restart(tiny_study, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "best_epoch", lambda epochs, metric: epochs[0])
    monkeypatch.setattr(loop.CheckpointTimer, "is_due", lambda self: next(due, False))
    due = iter([False, True])
    job = job_for(tiny_study, "train.epochs=5", "train.precision=fp32")
    with pytest.raises(InterruptedError):
        events_of(job, tmp_path / "cut", interrupt_at=4)
    start, *_, end = events_of(job, tmp_path / "cut")
    assert len(start.epochs) == 2
    assert end.outcome.val["accuracy"] == start.epochs[0].val_score != start.epochs[1].val_score
    events_of(job, tmp_path / "whole")
    whole, cut = (load_file(tmp_path / name / WEIGHTS) for name in ("whole", "cut"))
    torch.testing.assert_close(cut, whole, rtol=0, atol=0)


@pytest.mark.parametrize(("threshold", "is_tuned"), [(1_000, False), (10, True)])
def test_kernels_are_tuned_only_for_the_steps_of_a_long_trial(
    tiny_study, tmp_path, monkeypatch, threshold, is_tuned
):
    monkeypatch.setattr(loop, "FEWEST_STEPS_WORTH_TUNING", threshold)
    seen = set()
    with torch.nn.modules.module.register_module_forward_pre_hook(
        lambda module, inputs: seen.add((module.training, torch.backends.cudnn.benchmark))
    ):
        events_of(job_for(tiny_study, "train.epochs=1"), tmp_path)
    assert seen == {(True, is_tuned), (False, False)}


@pytest.mark.parametrize(
    "setting",
    [
        "train.optimizer=sgd",
        "train.optimizer=adamw",
        "model.activations.all=prelu(channels)",
        "train.precision=fp16",
        WHOLE_RECIPE,
    ],
)
def test_a_trial_continues_from_its_checkpoint_bit_for_bit(
    tiny_study, tmp_path, monkeypatch, setting
):
    monkeypatch.setenv("HSX_CHECKPOINT_SECONDS", "0")
    job = job_for(tiny_study, *setting.split(), "train.cutout=2")
    events_of(job, tmp_path / "whole")
    with pytest.raises(InterruptedError):
        events_of(job, tmp_path / "cut", interrupt_at=3)
    start, *_ = events_of(job, tmp_path / "cut")
    assert isinstance(start, TrialStarted)
    assert len(start.epochs) == 2
    whole, cut = (load_file(tmp_path / name / WEIGHTS) for name in ("whole", "cut"))
    torch.testing.assert_close(cut, whole, rtol=0, atol=0)


def test_a_trial_that_gives_every_image_one_label_is_named(tiny_study, tmp_path, make_images):
    make_images(tmp_path / "scans", ["normal"], each=100)
    make_images(tmp_path / "scans", ["rare"], each=20, seed=1)
    job = job_for(tiny_study, f"data.source={tmp_path / 'scans'}", "train.batch_size=8")
    outcome = events_of(job, tmp_path / "trial")[-1].outcome
    assert (outcome.only_class, round(outcome.test["accuracy"], 2)) == (0, 83.33)
    assert events_of(job_for(tiny_study), tmp_path / "digits")[-1].outcome.only_class is None


def test_another_seed_gives_other_weights(tiny_study, tmp_path):
    job = job_for(tiny_study, "train.epochs=1")
    jobs = [replace(job, config=job.config.model_copy(update={"seed": seed})) for seed in (0, 1)]
    ends = [events_of(job, tmp_path / str(job.config.seed))[-2] for job in jobs]
    assert ends[0].epoch.train_loss != ends[1].epoch.train_loss


def test_changing_the_test_labels_changes_no_choice(tiny_study, tmp_path, make_images):
    outcomes = []
    for name, classes in (("right", ["a", "b"]), ("wrong", ["b", "a"])):
        make_images(tmp_path / name / "train", ["a", "b"], each=40)
        make_images(tmp_path / name / "test", classes, seed=1)
        job = job_for(tiny_study, f"data.source={tmp_path / name}", "train.batch_size=8")
        outcomes.append(events_of(job, tmp_path / f"{name}-trial")[-1].outcome)
    right, wrong = outcomes
    assert right.test["accuracy"] == 100 - wrong.test["accuracy"] != 50
    assert (right.best_epoch, right.val) == (wrong.best_epoch, wrong.val)
    weights = [(tmp_path / f"{name}-trial" / WEIGHTS).read_bytes() for name in ("right", "wrong")]
    assert weights[0] == weights[1]


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_diverging_trial_ends_with_its_cause(tiny_study, tmp_path, precision):
    job = job_for(tiny_study, "train.lr=1e30", f"train.precision={precision}")
    end = events_of(job, tmp_path)[-1]
    assert isinstance(end, TrialEnded)
    assert end.status == "diverged"
    assert "lower train.lr" in end.error


@pytest.mark.parametrize(
    ("schedule", "at_six_tenths", "at_the_end"),
    [("onecycle", 0.5, 0), ("cosine", 0.5, 0), ("step", 0.1, 0.01), ("constant", 1, 1)],
)
def test_each_schedule_warms_up_and_then_follows_its_shape(schedule, at_six_tenths, at_the_end):
    train = Train(lr=1, schedule=schedule, warmup=0.2)
    rates = [learning_rate(train, step, 10_000) for step in (1000, 2000, 6000, 9999)]
    assert rates == pytest.approx([0.5, 1, at_six_tenths, at_the_end], abs=1e-3)


def test_batch_augmentation_equals_padding_cropping_and_flipping_each_image(tiny_study):
    random = np.random.default_rng(0)
    data = job_for(tiny_study).config.input.model_copy(update={"mean": [0] * 3, "std": [1] * 3})
    images = random.integers(1, 256, (50, 8, 12, 3), dtype=np.uint8)
    draws = draw_augmentation(random, 50, (8, 12), Train(flip=True, crop=2, cutout=3))
    found = Preprocessor(data, "cpu", cutout=3).augmented(torch.tensor(images), torch.tensor(draws))
    for image, (flip, down, right, top, left), result in zip(images, draws, found, strict=True):
        padded = np.pad(image / 255, [(2, 2), (2, 2), (0, 0)], mode="reflect")
        expected = padded[2 + down : 10 + down, 2 + right : 14 + right][:, :: -1 if flip else 1]
        expected[max(0, top) : top + 3, max(0, left) : left + 3] = 0
        np.testing.assert_allclose(result.permute(1, 2, 0), expected, atol=1e-6)


def test_one_channel_is_the_luma_and_leaves_grey_exact():
    grey, colour = (Input.model_construct(mean=[0.3] * n, std=[0.2] * n) for n in (1, 3))
    clips = torch.randint(256, (2, 4, 6, 9, 3), dtype=torch.uint8)
    luma = torch.einsum("nthwc,c->nthw", clips / 255, torch.tensor([0.299, 0.587, 0.114]))
    found = Preprocessor(grey, "cpu").augmented(clips, torch.zeros(2, 5, dtype=torch.long))
    torch.testing.assert_close(found, (luma[:, None] - 0.3) / 0.2)
    clips = clips[..., :1].expand_as(clips)
    one, three = (Preprocessor(each, "cpu").plain(clips) for each in (grey, colour))
    assert torch.equal(one, three[:, :1])
