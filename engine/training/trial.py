"""Executing one job, which local workers and Ray tasks both do with this code."""

import logging
import math
import time
from contextlib import closing

import torch
from torch import nn

from engine.accelerate import lay_out, rewrite, stock_state
from engine.models import catalogue
from engine.models.proof import prove_swaps
from engine.records.config import TrialConfig
from engine.records.events import LatencyMeasured, TrialEnded
from engine.records.metrics import score
from engine.records.predictions import Predictions, write_predictions
from engine.records.run import Outcome
from engine.system.timing_lock import TimingLock, machine_wide_name
from engine.training import jobs
from engine.training.batch_sizes import BatchSizes
from engine.training.checkpoint import snapshot, write_tensors
from engine.training.footprint import multiply_adds
from engine.training.images import ImageLoader
from engine.training.jobs import InputFiles, Job, LatencyJob, TrialJob, WorkerContext
from engine.training.latency import ForwardPass, latencies_beside, timing_input
from engine.training.learnt import initial_means, read_learnt
from engine.training.loader import Loader
from engine.training.loop import Trainer, best_epoch, train
from engine.training.losses import Diverged
from engine.training.step import choose_precision

log = logging.getLogger(__name__)


def execute_job(job: Job, context: WorkerContext) -> None:
    torch.set_num_threads(job.config.threads)
    on_gpu = context.device.startswith("cuda")
    settle = torch.cuda.synchronize if on_gpu else lambda: None
    with closing(TimingLock(machine_wide_name(context.device_label), settle)) as timing_lock:
        if isinstance(job, LatencyJob):
            context.send(_measure_costs(job, context.device, timing_lock))
            return
        try:
            _run_trial(job, context, timing_lock)
        except Diverged as error:
            context.send(TrialEnded(trial=job.id, status="diverged", error=str(error)))


def _measure_costs(job: LatencyJob, device: str, timing_lock: TimingLock) -> LatencyMeasured:
    flops = {}

    def prepare(name: str) -> ForwardPass:
        config = job.configs[name]
        timing_lock.give_way()
        model, example = _build(config, job.files, device), timing_input(config.input.shape, device)
        flops[name] = multiply_adds(model, example)
        timing_lock.give_way()
        return ForwardPass(name, model, example)

    reference, *others = job.configs
    milliseconds = latencies_beside(reference, others, prepare, timing_lock)
    return LatencyMeasured(milliseconds=milliseconds, flops=flops)


def _build(config: TrialConfig, files: InputFiles, device: str) -> nn.Module:
    """Build the network with its starting weights, on the device and channels-last."""
    network, shape = config.network.relocated(files.copies), config.input.shape
    weights = files.weights.get(config.network.model)
    model = catalogue.build(network, shape, config.input.classes, weights)
    lay_out(model, shape, try_first=network.is_foreign)
    return model.to(device)


def _run_trial(job: TrialJob, context: WorkerContext, timing_lock: TimingLock) -> None:
    config = job.config
    context.folder.mkdir(parents=True, exist_ok=True)
    if config.network.is_foreign and config.network.swaps:
        network, shape = config.network.relocated(job.files.copies), config.input.shape
        stock = catalogue.build_stock(network, shape, config.input.classes)
        prove_swaps(stock, network.swaps, catalogue.random_batch(shape))

    torch.manual_seed(config.seed)
    model = _build(config, job.files, context.device)
    params = sum(parameter.numel() for parameter in model.parameters())
    initial = initial_means(model)
    loader = _open_loader(job, context)
    precision = choose_precision(config.train, torch.device(context.device))
    sizes = BatchSizes(model, loader.example(), loader.batch_size, precision)
    evaluation_batches = {each: sizes.for_evaluation(each) for each in (precision, "fp32")}
    if config.train.rewrites:
        for line in rewrite(model, loader.example()):
            log.info("%s: %s", job.id, line)

    trainer = Trainer(job, context, model, loader, timing_lock, evaluation_batches)
    started = time.perf_counter()
    epochs = train(trainer)

    # In fp32, so that the saved weights give the recorded scores on any hardware.
    final = trainer.evaluate("fp32", test=config.is_tested)
    if not math.isfinite(final.val_loss):
        raise Diverged("the trained network's outputs are not finite; try a lower train.lr")
    outcome = Outcome(
        val=score(final.predictions["val"]),
        best_epoch=best_epoch(epochs, config.metric).number,
        train_seconds=sum(epoch.seconds for epoch in epochs),
        params=params,
    )
    if config.is_tested:
        outcome.test = score(final.predictions["test"])
        outcome.only_class = _only_class(final.predictions["test"])
        outcome.learnt = read_learnt(model, initial)
        write_predictions(context.folder / jobs.PREDICTIONS, final.predictions)
        if job.keeps_weights:
            write_tensors(context.folder / jobs.WEIGHTS, snapshot(stock_state(model)))
        for name in (jobs.PREDICTIONS, jobs.PROBABILITIES, jobs.WEIGHTS):
            if (context.folder / name).exists():
                context.saved(name)
    if config.measures:
        from engine.training.objectives import measure_objectives

        # Costs are those of the network as it would be deployed, without the training rewrites.
        deployed = _build(config, InputFiles(job.files.entry, {}, job.files.copies), context.device)
        outcome.measured = measure_objectives(trainer, deployed.eval())
    if (seconds := time.perf_counter() - started) >= outcome.train_seconds:
        outcome.total_seconds = seconds  # Less would be the last part of a resumed trial.
    context.send(TrialEnded(trial=job.id, status="finished", outcome=outcome, phases=final.phases))


def _only_class(predictions: Predictions) -> int | None:
    """The class that is predicted for every example, unless the truth holds only that class."""
    truth, predicted = predictions.pooled
    is_constant = (predicted == predicted[0]).all() and (truth != predicted[0]).any()
    return int(predicted[0]) if is_constant else None


def _open_loader(job: TrialJob, context: WorkerContext) -> Loader:
    device = torch.device(context.device)
    if job.config.phases:
        from engine.training.clips import ClipLoader

        return ClipLoader(job.config, job.files.entry, device, context.folder)
    return ImageLoader(job.config, job.files.entry, device)
