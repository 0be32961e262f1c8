"""Executing one job, which local workers and Ray tasks both do with this code."""

import json
import logging
import math
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from engine.accelerate import lay_out, rewrite, stock_state
from engine.accelerate.rewriting import guard_plain_convolutions
from engine.base.files import write_atomically
from engine.data.splits import SPLITS
from engine.models import catalogue
from engine.models.freezing import freeze
from engine.models.proof import prove_swaps
from engine.phases.probabilities import write_probabilities
from engine.records.config import TrialConfig
from engine.records.events import LatencyMeasured, TrialEnded, TrialPreparing
from engine.records.metrics import score
from engine.records.predictions import Predictions, pack_predictions
from engine.records.run import FoldOutcome, Outcome
from engine.spec.runtimes import INT8, TITLES, TORCH
from engine.system.timing_lock import TimingLock, machine_wide_name
from engine.training import jobs
from engine.training.batch_sizes import BatchSizes
from engine.training.checkpoint import snapshot, write_tensors
from engine.training.deployment import evaluate_int8, session_pass
from engine.training.folds import FinishedFolds, FoldRecord, finished_folds
from engine.training.footprint import multiply_adds
from engine.training.images import ImageLoader
from engine.training.jobs import InputFiles, Job, LatencyJob, TrialJob, WorkerContext
from engine.training.latency import (
    ForwardPass,
    Pass,
    latencies_beside,
    measure_latencies,
    timing_input,
)
from engine.training.learnt import initial_means, read_learnt
from engine.training.loader import Evaluation, Loader
from engine.training.loop import Trainer, best_epoch, train
from engine.training.losses import Diverged
from engine.training.optimiser import decays_in_proportion
from engine.training.sequences import SequenceLoader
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

    def prepare(name: str) -> Pass:
        config = job.configs[name]
        timing_lock.give_way()
        model, example = _build(config, job.files, device), timing_input(config.input.shape, device)
        flops[name] = multiply_adds(model, example)
        del model
        return _pass(name, config, job.files, device, timing_lock)

    reference, *others = job.configs
    milliseconds = latencies_beside(reference, others, prepare, timing_lock)
    return LatencyMeasured(milliseconds=milliseconds, flops=flops)


def _pass(
    name: str, config: TrialConfig, files: InputFiles, device: str, timing_lock: TimingLock
) -> Pass:
    """The network as it would be deployed in the config's runtime, without training's rewrites."""
    timing_lock.give_way()
    if config.runtime != TORCH:
        return session_pass(name, config, files, timing_lock)
    model = _build(config, replace(files, weights={}), device)
    return ForwardPass(name, model, timing_input(config.input.shape, device))


def _too_slow(job: TrialJob, latency: float) -> TrialEnded:
    error = (
        f"{latency:.3g} ms in {TITLES[job.config.runtime]} is over search.max_latency_ms, "
        f"{job.config.max_latency_ms:g}"
    )
    return TrialEnded(trial=job.id, status="too slow", error=error, refused_latency_ms=latency)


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

    measured = {}
    if "latency_ms" in config.measures:
        passes = [_pass(job.id, config, job.files, context.device, timing_lock)]
        [latency] = measure_latencies(passes, timing_lock)
        if config.max_latency_ms and latency > config.max_latency_ms:
            context.send(_too_slow(job, latency))
            return
        measured["latency_ms"] = latency
        del passes  # Training needs its memory.

    folds, started = finished_folds(config, context), time.perf_counter()
    while (fold := len(folds.records)) < config.input.folds:
        if fold:
            folds.save(context)
        own_job = replace(job, config=folds.next_config())
        own_context = replace(context, send=folds.continuing(context.send))
        trainer = _make_trainer(own_job, own_context, timing_lock, fold)
        started = started if fold else time.perf_counter()
        _train_fold(trainer, folds)
        del trainer  # The next fold needs its memory.

    final = folds.pooled()
    outcome = _outcome(folds, final)
    outcome.measured = outcome.measured | measured
    if config.is_tested:
        _save_results(folds, final, context)
    if (seconds := time.perf_counter() - started) >= outcome.train_seconds:
        outcome.total_seconds = seconds  # Less would be the last part of a resumed trial.
    context.send(TrialEnded(trial=job.id, status="finished", outcome=outcome, phases=final.phases))


def _make_trainer(
    job: TrialJob, context: WorkerContext, timing_lock: TimingLock, fold: int
) -> Trainer:
    config = job.config
    torch.manual_seed(config.seed)
    model = _build(config, job.files, context.device)
    network, given = config.network.relocated(job.files.copies), config.input
    frozen_norms = freeze(model, config.train.freeze, network, given.shape, given.classes)
    loader = _open_loader(job, context, timing_lock, fold)
    precision = choose_precision(config.train, torch.device(context.device))
    sizes = BatchSizes(model, loader.example(), loader.batch_size, precision)
    evaluation_batches = {each: sizes.for_evaluation(each) for each in (precision, "fp32")}
    return Trainer(job, context, model, loader, timing_lock, evaluation_batches, fold, frozen_norms)


def _train_fold(trainer: Trainer, folds: FinishedFolds) -> None:
    """Train one network, and add it to `folds`. Data with a single split has one fold."""
    job, config, model = trainer.job, trainer.job.config, trainer.model
    params = sum(parameter.numel() for parameter in model.parameters())
    initial = initial_means(model)
    if config.train.rewrites and config.train.epochs:
        trim = decays_in_proportion(config.train)
        for line in rewrite(model, trainer.loader.example(), trim=trim):
            log.info("%s: %s", job.id, line)
    if trainer.device.type == "cpu" and trainer.precision == "bf16":
        guard_plain_convolutions(model)
    epochs = train(trainer)

    # In fp32, so that the saved weights give the recorded scores on any hardware.
    final = trainer.evaluate("fp32", test=config.is_tested)
    if not math.isfinite(final.val_loss):
        raise Diverged("the trained network's outputs are not finite; try a lower train.lr")
    graph = b""
    if config.runtime == INT8:
        final, graph = evaluate_int8(trainer, final)
    scores = {split: score(predictions) for split, predictions in final.predictions.items()}
    best = best_epoch(epochs, config.metric).number if epochs else 0
    record = FoldRecord(
        outcome=FoldOutcome(**scores, best_epoch=best),
        epochs=[folds.numbered_on(epoch) for epoch in epochs],
        params=params,
        learnt=read_learnt(model, initial) if config.is_tested else [],
    )
    if isinstance(trainer.loader, SequenceLoader):
        record.statistics = trainer.loader.statistics
    if config.measures:
        from engine.training.objectives import measure_objectives

        # Costs are those of the network as it would be deployed, without the training rewrites.
        deployed = _build(config, replace(job.files, weights={}), trainer.context.device)
        record.measured = measure_objectives(trainer, deployed.eval())
    folds.records.append(record)
    folds.evaluations.append(final)
    if config.is_tested and job.keeps_weights and folds.kept == trainer.fold:
        folds.weights, folds.int8_graph = snapshot(stock_state(model)), graph


def _outcome(folds: FinishedFolds, final: Evaluation) -> Outcome:
    kept, is_pooled = folds.records[folds.kept], len(folds.records) > 1
    scores = kept.outcome.model_dump(exclude={"best_epoch"})
    if is_pooled:
        scores = {split: score(predictions) for split, predictions in final.predictions.items()}
    outcome = Outcome(
        **scores,
        best_epoch=kept.epochs[kept.outcome.best_epoch - 1].number if kept.epochs else 0,
        folds=[record.outcome for record in folds.records] if is_pooled else [],
        kept_fold=folds.kept,
        train_seconds=sum(epoch.seconds for epoch in folds.epochs),
        params=kept.params,
        measured=kept.measured,
        learnt=kept.learnt,
    )
    if folds.config.is_tested:
        if folds.config.metric not in outcome.test:
            raise Diverged(
                "the trained network's test outputs are not finite; try a lower train.lr"
            )
        (truth, predicted), classes = final.predictions["test"].pooled, folds.config.input.classes
        outcome.right = np.bincount(truth[truth == predicted], minlength=classes).tolist()
        outcome.predicted = np.bincount(predicted, minlength=classes).tolist()
        outcome.only_class = _only_class(final.predictions["test"])
    return outcome


def _save_results(folds: FinishedFolds, final: Evaluation, context: WorkerContext) -> None:
    write_atomically(context.folder / jobs.PREDICTIONS, pack_predictions(final.predictions))
    if final.probabilities and len(folds.records) > 1:
        write_probabilities(context.folder / jobs.PROBABILITIES, final.probabilities)
    if folds.weights:
        statistics = zip(("mean", "std"), folds.records[folds.kept].statistics or (), strict=False)
        about = {name: json.dumps(values) for name, values in statistics}
        write_tensors(context.folder / jobs.WEIGHTS, folds.weights, about or None)
    if folds.int8_graph:
        write_atomically(context.folder / jobs.INT8_GRAPH, folds.int8_graph)
    for name in (jobs.PREDICTIONS, jobs.PROBABILITIES, jobs.INT8_GRAPH, jobs.WEIGHTS):
        if (context.folder / name).exists():
            context.saved(name)


def _only_class(predictions: Predictions) -> int | None:
    """The class that is predicted for every example, unless the truth holds only that class."""
    truth, predicted = predictions.pooled
    is_constant = (predicted == predicted[0]).all() and (truth != predicted[0]).any()
    return int(predicted[0]) if is_constant else None


def _open_loader(
    job: TrialJob, context: WorkerContext, timing_lock: TimingLock, fold: int
) -> Loader:
    config, device = job.config, torch.device(context.device)
    if config.phases is None:
        return ImageLoader(config, job.files, device, fold)
    from engine.training.clips import ClipLoader
    from engine.training.features import feature_files
    from engine.training.video_scores import VideoFold

    videos = VideoFold(config, job.files, context.folder, fold)
    if not config.network.features:
        return ClipLoader(videos, device)

    def report(activity: str) -> None:
        context.send(TrialPreparing(trial=job.id, activity=activity))

    wanted = [number for split in SPLITS for number in videos.members(split)]
    features = feature_files(
        videos.videos, wanted, config, job.files, device, report, timing_lock.give_way
    )
    return SequenceLoader(videos, features, device)
