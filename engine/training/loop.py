"""The training loop. Studies and searches, on images and on video, all use this one."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from engine.store.events import EpochEnded, TrialStarted
from engine.store.records import Epoch
from engine.training.checkpoint import Checkpoint, CheckpointWriter, read_checkpoint, snapshot
from engine.training.feed import Feed, Predict
from engine.training.jobs import TrialJob, Workplace
from engine.training.losses import LossReporter
from engine.training.recipe import learning_rate
from engine.training.step import Step, autocast, choose_precision
from engine.training.turns import Turns


@dataclass(frozen=True)
class Trainee:
    """A network in training, with all that surrounds it."""

    job: TrialJob
    place: Workplace
    model: nn.Module
    feed: Feed
    turns: Turns

    @property
    def device(self) -> torch.device:
        return torch.device(self.place.device)

    @property
    def precision(self) -> str:
        return choose_precision(self.job.spec.train, self.device)

    def predictor(self, precision: str) -> Predict:
        def predict(inputs: Tensor) -> Tensor:
            self.turns.give_way()
            with torch.no_grad(), autocast(self.device, precision):
                return self.model(inputs).float()

        self.model.eval()
        return predict


def train(trainee: Trainee) -> list[Epoch]:
    """Train to the end, from the checkpoint if there is one, and leave the best weights loaded."""
    job, place, model, feed = trainee.job, trainee.place, trainee.model, trainee.feed
    recipe, precision = job.spec.train, trainee.precision
    step = Step(model, feed, recipe, trainee.device, precision)
    losses = LossReporter(job.id, place.send, feed.steps_per_epoch, recipe.epochs)

    setting = repr([(name, *tensor.shape) for name, tensor in model.state_dict().items()])
    checkpoint = read_checkpoint(place)
    if checkpoint.setting == setting:
        model.load_state_dict(checkpoint.model)
        step.load_state(checkpoint.optimiser)
    else:
        checkpoint = Checkpoint()
    epochs, best = checkpoint.epochs, checkpoint.best
    place.send(
        TrialStarted(trial=job.id, device=place.device_label, precision=precision, epochs=epochs)
    )

    first = len(epochs)
    with closing(CheckpointWriter(place)) as writer:
        for index in range(first, recipe.epochs):
            seconds = _train_one_epoch(trainee, step, losses, index, cold=index == first)
            evaluation = feed.validate(trainee.predictor(precision))
            epoch = Epoch(
                number=index + 1,
                train_loss=losses.take_epoch_mean(),
                val_loss=evaluation.loss,
                val_accuracy=evaluation.accuracy,
                seconds=seconds,
            )
            epochs = [*epochs, epoch]
            place.send(EpochEnded(trial=job.id, epoch=epoch, phases=evaluation.phases))

            weights = snapshot(model.state_dict())
            if best_epoch(epochs) is epoch:
                best = weights
            if epoch.number < recipe.epochs:
                writer.write(Checkpoint(epochs, weights, snapshot(step.state()), best, setting))

    model.load_state_dict(best)
    return epochs


def best_epoch(epochs: list[Epoch]) -> Epoch:
    """By validation accuracy. Of equals the latest wins, as it has had the most training."""
    return max(reversed(epochs), key=lambda e: (e.val_loss is not None, e.val_accuracy or 0.0))


def _train_one_epoch(
    trainee: Trainee, step: Step, losses: LossReporter, index: int, *, cold: bool
) -> float:
    """Returns the seconds that it took, less those spent standing still for others.

    A `cold` epoch's first step counts as an average one. It loads and tunes kernels, which would
    make whichever variant comes first look slow.
    """
    recipe, feed, turns = trainee.job.spec.train, trainee.feed, trainee.turns
    count = feed.steps_per_epoch
    untimed = 1 if cold and count > 1 else 0
    # Dropout's draws start afresh each epoch, so a checkpoint needs no generator state.
    torch.manual_seed(int(np.random.SeedSequence([trainee.job.seed, index]).generate_state(1)[0]))
    trainee.model.train()
    for place, ticket in enumerate(feed.tickets(index)):
        if place == untimed:
            started = turns.clock()
        turns.give_way()
        number = index * count + place
        loss = step(ticket, learning_rate(recipe, number, count * recipe.epochs))
        losses.add(loss, steps_done=number + 1)
    return (turns.clock() - started) * count / (count - untimed)
