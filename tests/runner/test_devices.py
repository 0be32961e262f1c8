"""Sharing devices. The GPUs here are made up, so this tests decisions and not CUDA."""

import os
from contextlib import nullcontext

import pytest

from engine.base.errors import BadInput
from engine.runner import local, slots
from engine.runner.queue import join_queue
from engine.spec import Spec
from engine.store.folder import RunFolder
from engine.system import devices
from engine.system.devices import Gpu

GPUS = [
    Gpu(f"cuda:{n}", f"GPU-{n}{n}", "Test", 80 * 10**9, free * 10**9, 0, card_number=n)
    for n, free in enumerate([40, 2, 80])
]


@pytest.fixture(autouse=True)
def three_gpus(monkeypatch, tmp_path):
    class Idle:
        def __init__(self, slot, threads):
            self.job, self.connection = None, self

        def send(self, message): ...

        def poll(self): ...

        def end(self): ...

    monkeypatch.setenv("HSX_LOCKS", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "present_gpus", lambda: GPUS)
    monkeypatch.setattr(devices, "torch_cuda_version", lambda: "13.0")
    monkeypatch.setattr(slots, "cores", lambda: list(range(6)))
    monkeypatch.setattr(local, "most_workers", lambda spec: 99)
    monkeypatch.setattr(local, "Worker", Idle)
    monkeypatch.setattr(local, "SECONDS_BETWEEN_LOOKS_AT_THE_QUEUE", 0)
    # A pool that is left open would go on renewing its entry, and hold up later tests' runs.
    monkeypatch.setattr(local, "renewing", lambda renew: nullcontext())


class Job:
    def __init__(self, number):
        self.id = f"t{number}"


def pool_for(name, tmp_path, **settings):
    return local.LocalPool(Spec(**settings), RunFolder(tmp_path), join_queue(name))


def fill(pool):
    jobs = []
    while pool.has_room():
        jobs.append(Job(len(jobs)))
        pool.submit(jobs[-1])
    return [pool._slot_of_job[job.id].label for job in jobs]


def test_a_run_spreads_over_the_gpus_emptiest_first_and_avoids_a_filled_one(tmp_path):
    pool = pool_for("a", tmp_path)
    assert pool.arrange(most_at_once=50) is None
    assert fill(pool) == ["cuda:2", "cuda:0", "cuda:2", "cuda:0"]


@pytest.mark.parametrize(
    ("allowed", "uuids"),
    [
        ("2,0", ["GPU-22", "GPU-00"]),
        ("GPU-1", ["GPU-11"]),
        ("", []),
        ("-1", []),
        ("0,7,1", ["GPU-00"]),
    ],
)
def test_cuda_visible_devices_chooses_and_numbers_the_gpus(monkeypatch, allowed, uuids):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    found = {gpu.label: gpu.uuid for gpu in devices.chosen_gpus("auto")}
    assert found == {f"cuda:{number}": uuid for number, uuid in enumerate(uuids)}


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(BadInput, match="cuda:3 was asked for"):
        devices.chosen_gpus("cuda:3")


def test_runs_get_a_device_in_the_order_submitted(tmp_path):
    first, second, third = (pool_for(name, tmp_path, device="cuda:0") for name in "abc")
    assert third.arrange(9) == "waiting for cuda:0, in use by run a"
    assert first.arrange(9) is None
    os.close(first._entry.descriptor)
    assert third.arrange(9) == "waiting for cuda:0, in use by run b"
    assert second.arrange(9) is None


def test_a_small_run_leaves_the_other_cores_to_the_next(tmp_path):
    small, large = (pool_for(name, tmp_path, device="cpu") for name in "ab")
    small.arrange(most_at_once=2)
    large.arrange(most_at_once=50)
    assert (len(fill(small)), len(fill(large))) == (2, 4)


def test_running_out_of_memory_thins_a_gpu_out_until_one_job_has_it_alone(tmp_path):
    pool = pool_for("a", tmp_path, device="cuda:0")
    pool.arrange(50)
    assert len(fill(pool)) == 3
    assert [pool.reduce_concurrency(Job(number)) for number in range(3)] == [True, True, True]
    pool.arrange(50)
    assert not pool.has_room()
