"""A network in its runtime: ready to be timed, or quantised and scored."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from engine.accelerate import stock_state
from engine.models import catalogue
from engine.models.conversion_errors import refusing
from engine.records.config import TrialConfig
from engine.records.predictions import FLOAT_SPLITS
from engine.spec.runtimes import CALIBRATION_IMAGES, INT8
from engine.system.timing_lock import TimingLock
from engine.training.images import ImageLoader
from engine.training.jobs import InputFiles
from engine.training.loader import Evaluation
from engine.training.loop import Trainer

MOST_INPUT_VALUES = 100_000
"""In one batch. Calibration keeps every map of a batch, and one thread gains little from more."""


class SessionPass:
    """A pass of ONNX Runtime over one input, ready to be timed."""

    device = torch.device("cpu")
    is_one_thread = True
    most_rounds = 500

    def __init__(self, graph: bytes, example: Tensor) -> None:
        from engine.models.onnx_graph import OUTPUT, as_feed, open_session

        self._session, self._feed = open_session(graph), as_feed(example)
        self._binding = self._session.io_binding()
        for name, array in self._feed.items():
            self._binding.bind_cpu_input(name, array)
        self._binding.bind_output(OUTPUT)
        self.eager = self.replay = self._run
        self._run()  # The first pass allocates.

    def _run(self) -> None:
        self._session.run_with_iobinding(self._binding)


def session_pass(
    name: str, config: TrialConfig, files: InputFiles, timing_lock: TimingLock
) -> SessionPass:
    """Latency depends on neither the weights nor the ranges, so random ones stand in for them."""
    from engine.models.onnx_graph import convert_untrained

    with refusing(name, config.runtime):
        graph, inputs = convert_untrained(_plain(config, files), config.input.shape)
        if config.runtime == INT8:
            from engine.models.quantisation import quantise

            timing_lock.give_way()
            graph = quantise(graph, [inputs[:2]])
    return SessionPass(graph, inputs[:1])


def evaluate_int8(trainer: Trainer, in_float: Evaluation) -> tuple[Evaluation, bytes]:
    """Quantise the trained network. Returns its evaluation, with the float one's, and its graph."""
    from engine.models.onnx_graph import convert, logits_of, open_session
    from engine.models.quantisation import quantise

    config, loader = trainer.job.config, trainer.loader
    assert isinstance(loader, ImageLoader)
    model = _plain(config, trainer.job.files)
    model.load_state_dict(stock_state(trainer.model))
    example = loader.example().cpu().contiguous()
    at_once = max(1, MOST_INPUT_VALUES // example[0].numel())

    def calibration() -> Iterator[Tensor]:
        for inputs in loader.training_sample(CALIBRATION_IMAGES, at_once):
            trainer.timing_lock.give_way()
            yield inputs

    with refusing(trainer.job.id, INT8):
        trainer.timing_lock.give_way()
        probe = next(loader.training_sample(4, 4)).cpu().contiguous()
        graph = quantise(convert(model, example, probe), calibration())
    session = open_session(graph)

    def predict(inputs: Tensor) -> Tensor:
        trainer.timing_lock.give_way()
        return logits_of(session, inputs).to(trainer.device)

    found = loader.evaluate(predict, at_once, test=config.is_tested)
    beside = {FLOAT_SPLITS[split]: each for split, each in in_float.predictions.items()}
    return replace(found, predictions=found.predictions | beside), graph


def _plain(config: TrialConfig, files: InputFiles) -> nn.Module:
    """The network on the CPU, without the layout and the rewrites that training gives it."""
    network = config.network.relocated(files.copies)
    return catalogue.build(network, config.input.shape, config.input.classes)
