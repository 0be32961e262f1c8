"""The quickest script that we could make of stock PyTorch.

    python -m benchmarks.training.tuned JOBS DEVICE PROCESSES [compile]

It borrows hsx's resident data and batched augmentation, so both train on the same batches. Unlike
hsx it tests in mixed precision and in large batches, leaves TF32 on, and saves no checkpoints,
weights or records.
"""

import copy
import gc
import json
import math
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from torch.nn import functional

from benchmarks.training.baseline import accuracy, read_jobs, stock_network, stock_optimiser
from engine.spec.recipe import learning_rate
from engine.training.images import ImageLoader
from engine.training.jobs import TrialJob
from engine.training.step import autocast, choose_precision

PIXELS_IN_AN_EVALUATION_BATCH = {"cpu": 2**17, "cuda": 2**21}


def run_trial(device: torch.device, compiling: bool, job: TrialJob) -> float:
    train, on_gpu = job.config.train, device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    chosen = choose_precision(train, device)
    precision = autocast(device, chosen)
    scaler = torch.amp.GradScaler(device.type, enabled=chosen == "fp16")
    at_once = max(
        1, PIXELS_IN_AN_EVALUATION_BATCH[device.type] // math.prod(job.config.input.shape[-2:])
    )
    loader = ImageLoader(job.config, job.files, device)
    # The images are channels-last either way. The CPU's fused optimiser wants contiguous weights.
    layout = torch.channels_last if on_gpu else torch.contiguous_format
    model = stock_network(job).to(device, memory_format=layout)
    optimiser = stock_optimiser(model, train, fused=True)
    forward = model
    if compiling:
        torch.compiler.reset()  # or else the ninth network would silently run uncompiled
        forward = torch.compile(model, mode="reduce-overhead" if on_gpu else None, dynamic=False)

    def score(name: str) -> float:
        with precision:
            batches = loader.batches(name, at_once)
            return accuracy(model, ((loader.preprocessor.plain(x), y) for x, y in batches))

    steps, best = loader.steps_per_epoch, -1.0
    for epoch in range(train.epochs):
        model.train()
        for number, batch in enumerate(loader.training_batches(epoch), start=epoch * steps):
            optimiser.param_groups[0]["lr"] = learning_rate(train, number, steps * train.epochs)
            optimiser.zero_grad()
            images, targets = loader.assemble(*batch)
            with precision:
                loss = functional.cross_entropy(
                    forward(images), targets, label_smoothing=train.label_smoothing
                )
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
        if (validation := score("val")) >= best:
            best, weights = validation, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)
    return score("test")


if __name__ == "__main__":
    import torchvision  # noqa: F401 - imported once here, for all the forked workers

    gc.freeze()
    trial = partial(run_trial, torch.device(sys.argv[2]), "compile" in sys.argv[4:])
    with ProcessPoolExecutor(int(sys.argv[3]), multiprocessing.get_context("fork")) as pool:
        print(json.dumps(list(pool.map(trial, read_jobs()))))
