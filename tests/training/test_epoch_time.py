"""An epoch's seconds, on a clock that only the steps move."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from engine.spec import Train
from engine.training.loop import _train_one_epoch


class Steps:
    """Those that set up take the given seconds, and each later one takes 1."""

    def __init__(self, set_up):
        self.set_up, self.now = list(set_up), 0

    @property
    def is_setting_up(self):
        return bool(self.set_up)

    def __call__(self, batch, rate):
        self.now += self.set_up.pop(0) if self.set_up else 1


@pytest.mark.parametrize(
    ("set_up", "count", "seconds"),
    [([], 6, 6), ([50], 6, 6), ([50, 3, 2, 90], 6, 6), ([50, 3, 2, 90], 4, 8), ([50], 1, 50)],
)
def test_set_up_does_not_count_as_training_time(set_up, count, seconds):
    steps, trainer = Steps(set_up), MagicMock()
    trainer.job.config = SimpleNamespace(seed=0, train=Train(epochs=1, lr=0.1))
    trainer.loader = SimpleNamespace(steps_per_epoch=count, training_batches=lambda _: range(count))
    trainer.timing_lock.clock = lambda: steps.now
    assert _train_one_epoch(trainer, steps, MagicMock(), MagicMock(), 0) == seconds
