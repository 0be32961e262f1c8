"""A stand-in for CUDA in a process: a good card computes on the CPU, and a bad one raises.

The errors are those of torch built for CUDA 13.0, which has kernels for capability 7.5 and up.
"""

import fcntl
import os
from dataclasses import replace
from functools import wraps
from unittest import mock

from tests.gpus import driver

BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
BROKEN = "CUDA error: unspecified launch failure"

_card = None
"""The card on which this process has its context."""


def _open_context():
    uuid = os.environ["CUDA_VISIBLE_DEVICES"]
    with (driver.folder() / "tried").open("a") as tried:
        print(uuid, file=tried)
    known = [x for c in driver.cards() for x in ([c] if c.slices is None else driver.slices_of(c))]
    card = next((each for each in known if each.uuid == uuid), None)
    if driver.driver_cuda() < 13000:
        raise RuntimeError(
            f"The NVIDIA driver on your system is too old (found version {driver.driver_cuda()})."
        )
    if card is None:
        raise RuntimeError("No CUDA GPUs are available")
    if card.mode == "PROHIBITED" or (card.mode == "EXCLUSIVE_PROCESS" and not _take(card)):
        raise RuntimeError(BUSY)
    if tuple(card.capability) < (7, 5):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    if (driver.folder() / f"{uuid}.broken").exists():
        raise RuntimeError(BROKEN)
    return card


def _take(card):
    try:
        lock = os.open(driver.folder() / f"{card.uuid}.lock", os.O_CREAT | os.O_RDWR)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return not card.processes


def patch_proof(module):
    prove = module.prove_gpu

    @wraps(prove)
    def on_the_mock():
        from torch.overrides import TorchFunctionMode

        class CudaOnCpu(TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                global _card
                if kwargs and kwargs.get("device") == "cuda":
                    _card = _card or _open_context()
                    kwargs = kwargs | {"device": "cpu"}
                return function(*args, **kwargs or {})

        with CudaOnCpu():
            return prove()

    module.prove_gpu = on_the_mock


def patch_trial(module):
    execute = module.execute_job

    def on_the_mock(job, context):
        if context.device == "cpu":
            return execute(job, context)
        assert _card, "the worker took a job without having computed on its GPU"
        broken = driver.folder() / f"{_card.uuid}.broken"

        def send(event):
            if event.event == "epoch" and event.epoch.number == _card.breaks_in_epoch:
                broken.touch()
            if broken.exists():
                raise RuntimeError(BROKEN)
            context.send(event)

        return execute(job, replace(context, device="cpu", send=send))

    module.execute_job = on_the_mock


def patch_step(module):
    """The precision is chosen as for the card, and the CPU is one without bf16."""
    import torch

    choose = module.choose_precision

    def on_the_mock(train, device):
        if _card is None:
            with mock.patch.object(torch.cpu, "_is_avx512_bf16_supported", lambda: False):
                return choose(train, device)
        with mock.patch.multiple(
            torch.cuda,
            is_bf16_supported=lambda including_emulation: _card.capability[0] >= 8,
            get_device_capability=lambda device=None: tuple(_card.capability),
        ):
            return choose(train, torch.device("cuda"))

    module.choose_precision = on_the_mock


def patch_environment(module):
    digest = module.environment
    module.environment = lambda gpu, **options: digest(gpu or _card, **options)
