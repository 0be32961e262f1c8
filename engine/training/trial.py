"""Doing one job. Local workers and Ray tasks both come here."""

import logging
import math
from contextlib import closing
from dataclasses import replace

import torch
from torch import nn

from engine.accelerate import rewrite, stock_state
from engine.accelerate.layout import lay_out
from engine.models import catalogue
from engine.models.proof import prove_swaps
from engine.records.events import LatencyMeasured, TrialEnded
from engine.records.run import Network, Outcome
from engine.spec.recipe import with_optimiser
from engine.system.timing_lock import TimingLock
from engine.training.checkpoint import snapshot, write_tensors
from engine.training.images import ImageLoader
from engine.training.jobs import WEIGHTS, Job, LatencyJob, RunInputs, TrialJob, WorkerContext
from engine.training.latency import measure_latencies
from engine.training.loader import Finding, Loader
from engine.training.loop import Trainer, best_epoch, train
from engine.training.losses import Diverged

log = logging.getLogger(__name__)


def execute_job(job: Job, context: WorkerContext) -> None:
    torch.set_num_threads(job.spec.threads)
    on_gpu = context.device.startswith("cuda")
    torch.backends.cudnn.benchmark = on_gpu
    settle = torch.cuda.synchronize if on_gpu else lambda: None
    with closing(TimingLock(context.device_label, settle)) as timing_lock:
        if isinstance(job, LatencyJob):
            _time_networks(job, context, timing_lock)
            return
        try:
            _run_trial(job, context, timing_lock)
        except Diverged as error:
            context.send(TrialEnded(trial=job.id, status="diverged", error=str(error)))


def build_on(device: str, network: Network, inputs: RunInputs) -> nn.Module:
    """The network with its starting weights, on the device and channels-last."""
    data = inputs.data
    weights = inputs.weights.get(network.model)
    model = catalogue.build(
        network.relocated(inputs.copies), data.shape, len(data.classes), weights
    )
    lay_out(model, data.shape, try_first=network.is_foreign)
    return model.to(device)


def _run_trial(job: TrialJob, context: WorkerContext, timing_lock: TimingLock) -> None:
    recipe = with_optimiser(job.spec.train, video=job.inputs.data.video, genome=job.network.genome)
    inputs = replace(job.inputs, data=job.network.view_of(job.inputs.data))
    job = replace(job, spec=job.spec.model_copy(update={"train": recipe}), inputs=inputs)
    context.folder.mkdir(parents=True, exist_ok=True)
    if job.network.is_foreign and job.network.swaps:
        _prove_swaps(job)

    torch.manual_seed(job.seed)
    model = build_on(context.device, job.network, job.inputs)
    params = sum(parameter.numel() for parameter in model.parameters())
    loader = _open_loader(job, context)
    if recipe.rewrites:
        for line in rewrite(model, loader.example()):
            log.info("%s: %s", job.id, line)

    trainer = Trainer(job, context, model, loader, timing_lock)
    epochs = train(trainer)

    # In fp32, so that the saved weights give the recorded scores on any hardware.
    finding = loader.conclude(trainer.predictor("fp32"), context.folder, test=not job.candidate)
    if not math.isfinite(finding.val.loss):
        raise Diverged("the trained network's outputs are not finite; try a lower train.lr")
    for name in finding.files:
        context.saved(name)
    measured = {}
    if job.candidate:
        from engine.training.objectives import measure_objectives

        measured = measure_objectives(trainer)
    elif job.spec.keep != "none":
        write_tensors(context.folder / WEIGHTS, snapshot(stock_state(model)))
        context.saved(WEIGHTS)

    outcome = Outcome(
        accuracy=finding.test_accuracy,
        val_accuracy=finding.val.accuracy,
        best_epoch=best_epoch(epochs).number,
        train_seconds=sum(epoch.seconds for epoch in epochs),
        params=params,
        measured=measured,
        only_class=_only_class(finding, job.inputs.data.classes),
    )
    context.send(
        TrialEnded(trial=job.id, status="finished", outcome=outcome, phases=finding.phases)
    )


def _only_class(finding: Finding, classes: list[str]) -> str | None:
    """A test set that holds just that class gives no cause for a warning."""
    predicted = finding.predicted
    if finding.phases:
        predicted = frozenset(n for row in finding.phases.confusion for n, x in enumerate(row) if x)
    is_constant = len(predicted) == 1 and finding.test_accuracy != 100
    return classes[min(predicted)] if is_constant else None


def _prove_swaps(job: TrialJob) -> None:
    network, data = job.network.relocated(job.inputs.copies), job.inputs.data
    stock = catalogue.build_stock(network, data.shape, len(data.classes))
    prove_swaps(stock, network.swaps, catalogue.random_batch(data.shape))


def _open_loader(job: TrialJob, context: WorkerContext) -> Loader:
    device = torch.device(context.device)
    if job.inputs.data.video:
        from engine.training.clips import ClipLoader

        return ClipLoader(job.inputs, job.spec, job.seed, device, context.folder)
    return ImageLoader(job.inputs, job.spec, job.seed, device)


def _time_networks(job: LatencyJob, context: WorkerContext, timing_lock: TimingLock) -> None:
    models = {
        name: build_on(context.device, network, job.inputs)
        for name, network in job.networks.items()
    }
    channels, *sides = job.inputs.data.shape
    example = torch.randn(1, *sides, channels, device=context.device).movedim(-1, 1)
    milliseconds = measure_latencies(models, example, timing_lock, seconds_each=0.25)
    context.send(LatencyMeasured(milliseconds=milliseconds))
