"""The training loop. Studies and searches, on images and on video, all use this one."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from engine.records.events import EpochEnded, TrialStarted
from engine.records.metrics import METRICS
from engine.records.run import Epoch
from engine.spec.recipe import learning_rate
from engine.system.devices import visible_gpus
from engine.system.environment import environment
from engine.system.timing_lock import TimingLock
from engine.training.averaging import WeightAverage
from engine.training.checkpoint import (
    Checkpoint,
    CheckpointTimer,
    CheckpointWriter,
    State,
    copy_on_device,
    read_checkpoint,
    snapshot,
)
from engine.training.jobs import TrialJob, WorkerContext
from engine.training.loader import Evaluation, Loader
from engine.training.losses import LossReporter
from engine.training.step import TrainingStep, autocast, choose_precision
from engine.training.tf32 import without_tf32

FEWEST_STEPS_WORTH_TUNING = 1_000
"""cuDNN tunes by running many kernels for each shape, which a short trial cannot win back."""


@dataclass(frozen=True)
class Trainer:
    """A network in training, with all that surrounds it."""

    job: TrialJob
    context: WorkerContext
    model: nn.Module
    loader: Loader
    timing_lock: TimingLock
    evaluation_batches: dict[str, int]
    """How many inputs an evaluation takes at once, by its precision."""
    fold: int = 0
    frozen_norms: Sequence[nn.Module] = ()

    @property
    def device(self) -> torch.device:
        return torch.device(self.context.device)

    @property
    def precision(self) -> str:
        return choose_precision(self.job.config.train, self.device)

    def evaluate(self, precision: str, *, test: bool = False) -> Evaluation:
        def predict(inputs: Tensor) -> Tensor:
            self.timing_lock.give_way()
            with torch.no_grad(), autocast(self.device, precision):
                return self.model(inputs).float()

        self.model.eval()
        with without_tf32(self.device):
            return self.loader.evaluate(predict, self.evaluation_batches[precision], test=test)


def train(trainer: Trainer) -> list[Epoch]:
    """Train to the end, from the checkpoint if there is one, and leave the best weights loaded.

    If the recipe keeps an average of the weights, that is what is validated and what is left.
    """
    job, context, model, loader = trainer.job, trainer.context, trainer.model, trainer.loader
    recipe, precision = job.config.train, trainer.precision
    step = TrainingStep(model, loader, recipe, trainer.device, precision)
    scaler, average = step.optimiser.scaler, WeightAverage(model, recipe.ema or 0)
    losses = LossReporter(
        job.id, context.send, loader.steps_per_epoch, recipe.epochs, skips_overflows=bool(scaler)
    )
    is_long = loader.steps_per_epoch * recipe.epochs >= FEWEST_STEPS_WORTH_TUNING
    is_long &= not job.config.network.features  # Each video has a length of its own.

    setting = repr([(name, *tensor.shape) for name, tensor in model.state_dict().items()])
    setting += " with a loss scale" if scaler else ""
    setting += " with an average" if recipe.ema else ""
    setting += f" in fold {trainer.fold}" if trainer.fold else ""
    checkpoint = read_checkpoint(context)
    if checkpoint.setting == setting:
        model.load_state_dict(checkpoint.model)
        step.optimiser.load_state(checkpoint.optimiser)
        average.load_state(checkpoint.optimiser)
    else:
        checkpoint = Checkpoint()
    epochs, best = checkpoint.epochs, checkpoint.best
    gpu = next(iter(visible_gpus()), None) if trainer.device.type == "cuda" else None
    context.send(
        TrialStarted(
            trial=job.id,
            device=context.device_label,
            precision=precision,
            environment=environment(gpu, users_code=job.config.network.uses_code),
            epochs=epochs,
        )
    )

    del checkpoint  # It would hold two more copies of the weights for the whole trial.
    first, timer = len(epochs), CheckpointTimer(trainer.timing_lock.clock)
    with closing(CheckpointWriter(context)) as writer:
        for index in range(first, recipe.epochs):
            with _tuning_kernels(is_long):
                seconds = _train_one_epoch(trainer, step, average, losses, index)
            if scaler:
                scaler.require_progress()
            with average.in_place():
                evaluation = trainer.evaluate(precision)
            epoch = Epoch(
                number=index + 1,
                train_loss=losses.take_epoch_mean(),
                val_loss=evaluation.val_loss,
                val_score=METRICS[job.config.metric].of(evaluation.predictions["val"]),
                seconds=seconds,
            )
            epochs = [*epochs, epoch]
            context.send(EpochEnded(trial=job.id, epoch=epoch, phases=evaluation.phases))

            if is_best := best_epoch(epochs, job.config.metric) is epoch:
                best = {}  # The old copy goes first, to make room.
                with average.in_place():
                    best = copy_on_device(model.state_dict())
            if epoch.number < recipe.epochs and timer.is_due():
                state, holds_best = step.optimiser.state | average.state, is_best and not recipe.ema
                writer.write(_checkpoint(model, state, epochs, best, holds_best, setting))

    if epochs:
        model.load_state_dict(best)
    model.zero_grad()  # Gradients would keep the memory of the step's graph from being freed.
    return epochs


def _checkpoint(
    model: nn.Module,
    optimiser: State,
    epochs: list[Epoch],
    best: State,
    holds_best: bool,
    setting: str,
) -> Checkpoint:
    best = best if all(tensor.is_cpu for tensor in best.values()) else snapshot(best)
    weights = best if holds_best else snapshot(model.state_dict())
    return Checkpoint(epochs, weights, snapshot(optimiser), best, setting)


@contextmanager
def _tuning_kernels(enabled: bool) -> Iterator[None]:
    """Only training steps are tuned. Other passes are too few, and tuning takes much memory."""
    torch.backends.cudnn.benchmark = enabled
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = False


def best_epoch(epochs: list[Epoch], metric: str) -> Epoch:
    """Choose the best epoch on validation, and of equals the latest, which has trained most."""
    finite = [epoch for epoch in epochs if epoch.val_loss is not None] or epochs
    return METRICS[metric].best(reversed(finite), lambda epoch: epoch.val_score) or epochs[-1]


def _train_one_epoch(
    trainer: Trainer, step: TrainingStep, average: WeightAverage, losses: LossReporter, index: int
) -> float:
    """Train one epoch, and return its seconds without the pauses for others' timings.

    A step that sets up counts as an average one, or as the quickest if the epoch has no others.
    Loading kernels and capturing a graph would make a short trial, or the first, look slow.
    """
    recipe, loader, timing_lock = trainer.job.config.train, trainer.loader, trainer.timing_lock
    count = loader.steps_per_epoch
    set_up: list[float] = []
    # Dropout's draws start afresh each epoch, so a checkpoint needs no generator state.
    torch.manual_seed(
        int(np.random.SeedSequence([trainer.job.config.seed, index]).generate_state(1)[0])
    )
    trainer.model.train()
    for norm in trainer.frozen_norms:
        norm.eval()
    for place, batch in enumerate(loader.training_batches(index)):
        if place == len(set_up):
            started, sets_up = timing_lock.clock(), step.is_setting_up
        timing_lock.give_way()
        number = index * count + place
        loss = step(batch, learning_rate(recipe, number, count * recipe.epochs))
        average.update(number)
        losses.add(loss, steps_done=number + 1)
        if sets_up:
            set_up.append(timing_lock.clock() - started)
    timed = count - len(set_up)
    return count * ((timing_lock.clock() - started) / timed if timed else min(set_up))
