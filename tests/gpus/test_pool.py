"""What the local pool makes of its workers' reports. The test plays the workers."""

from multiprocessing import Pipe

import pytest

from engine.base.errors import BadInput
from engine.records.run import Outcome, Run, Trial
from engine.runner import local, placement, slots
from engine.runner.pool import GpuTried, JobEnded, fault_of
from engine.runner.queue import join_queue
from engine.spec import Spec
from engine.store.folder import RunFolder
from engine.training.jobs import LatencyJob
from tests.gpus.mock import Card, gpus  # noqa: F401

# ruff: noqa: F811

T4 = Card("Tesla T4", (7, 5), total_gb=16)
JOB = LatencyJob("job", {}, None)


@pytest.fixture
def workers(monkeypatch):
    """Every worker that has been started. `theirs` is its end of the connection."""
    started = []

    class Played:
        def __init__(self, slot, threads):
            self.job, self.label = None, slot.label
            self.connection, self.theirs = Pipe()
            started.append(self)

        def end(self):
            return "its worker was ended"

    monkeypatch.setattr(local, "Worker", Played)
    return started


@pytest.fixture
def open_pool(gpus, workers, monkeypatch, tmp_path):
    monkeypatch.setenv("HSX_LOCKS", str(tmp_path))
    monkeypatch.setattr(slots, "cores", lambda: list(range(12)))
    monkeypatch.setattr(local, "most_workers", lambda spec: spec.workers or 99)
    monkeypatch.setattr(local, "SECONDS_BETWEEN_LOOKS_AT_THE_QUEUE", 0)
    monkeypatch.setattr(placement, "QUIET_SECONDS", 0)
    pools = []

    def open_pool(*trials, **settings):
        run = Run(id="a", created=0, spec=Spec(**settings), trials={x.id: x for x in trials})
        pools.append(local.LocalPool(run.spec, RunFolder(tmp_path), join_queue("a"), run))
        return pools[-1]

    yield open_pool
    for pool in pools:
        pool.close()
        pool._entry.claim([])


def trained(gpu, precision, **measured):
    outcome = Outcome(val={}, best_epoch=1, train_seconds=1, params=1, measured=measured)
    where = {"device": "cuda:0" if gpu else "cpu", "gpu": gpu, "precision": precision}
    ended = {"status": "finished", "outcome": outcome}
    return Trial(id="t", variant="v", seed=0, planned_epochs=1, **where, **ended)


def answer(pool, worker, *messages):
    for message in messages:
        worker.theirs.send(message)
    return [end.fault for _ in messages or [None] for end in pool.poll(0)]


def at_work(pool):
    assert pool.arrange(1) is None
    pool.submit(JOB)
    return pool


@pytest.mark.parametrize(
    ("card", "device", "count"),
    [
        (Card(), "auto", 3),
        (Card(total_gb=24, free_gb=13), "auto", 2),
        (Card(processes=1, free_gb=39), "auto", 3),
        (Card(load=25), "auto", 3),
        (Card(load=25, processes=1), "auto", 0),
        (Card(load=90), "cuda", 0),
        (Card(free_gb=15), "auto", 0),
        (Card(load=90, processes=1, free_gb=7), "cuda:0", 1),
        (Card(mode="EXCLUSIVE_PROCESS"), "auto", 1),
        (Card(mode="EXCLUSIVE_PROCESS", processes=1), "cuda:0", 0),
        (Card(slices=[10, 10]), "auto", 2),
        (Card(slices=[10, 10], processes=1), "auto", 0),
    ],
)
def test_a_gpu_gets_workers_by_its_free_memory_load_and_mode(
    gpus, open_pool, workers, card, device, count
):
    gpus.install(card)
    waiting_for = open_pool(device=device).arrange(50)
    assert (len(workers), waiting_for is None) == (count, count > 0)


def test_a_pause_in_a_colleagues_training_does_not_free_their_gpu(gpus, open_pool, monkeypatch):
    monkeypatch.setattr(placement, "QUIET_SECONDS", 1000)
    gpus.install(Card(load=90, processes=1))
    pool = open_pool()
    pool.arrange(1)
    gpus.install(Card(load=0, processes=1))
    assert pool.arrange(1) == "waiting for cuda:0, as another program is computing on it"


@pytest.mark.parametrize("card", [Card(mode="PROHIBITED"), Card(slices=[])])
def test_a_closed_gpu_is_refused_or_passed_over_without_a_try(gpus, open_pool, workers, card):
    gpus.install(card)
    with pytest.raises(BadInput, match="administrator"):
        open_pool(device="cuda")
    pool = open_pool()
    assert pool.gpu() is None
    assert "administrator" in pool.notes[0]


def test_the_job_of_a_worker_that_fails_its_proof_goes_to_the_other_gpu(gpus, open_pool, workers):
    gpus.install(Card(), Card())
    pool = at_work(open_pool(workers=1))
    assert answer(pool, workers[0], GpuTried("bad")) == ["device"]
    at_work(pool)
    assert [worker.label for worker in workers] == ["cuda:0", "cuda:1"]


@pytest.mark.parametrize(("error", "fault"), [("", "crash"), ("bad", "device")])
def test_after_a_crash_a_new_proof_decides_who_is_to_blame(gpus, open_pool, workers, error, fault):
    gpus.install(Card())
    pool = at_work(open_pool())
    assert answer(pool, workers[0], GpuTried(), JobEnded("job", "crash", "CUDA error")) == []
    assert not pool.has_room()
    assert answer(pool, workers[1], GpuTried(error)) == [fault]


def test_a_gpu_that_was_once_busy_and_then_vanishes_is_not_waited_for(gpus, open_pool, workers):
    gpus.install(Card(free_gb=2))
    pool = open_pool()
    assert pool.arrange(1)
    gpus.install()
    assert answer(at_work(pool), workers[0], GpuTried("No CUDA GPUs are available")) == ["device"]
    assert at_work(pool).gpu() is None


def test_an_ecc_error_retires_a_gpu_at_once(gpus, open_pool, workers):
    gpus.install(Card())
    pool = at_work(open_pool())
    end = JobEnded("job", "crash", "CUDA error: uncorrectable ECC error encountered")
    assert answer(pool, workers[0], GpuTried(), end) == ["device"]
    assert at_work(pool).gpu() is None


def test_a_gpu_that_kills_two_workers_in_their_proof_is_retired(gpus, open_pool, workers):
    gpus.install(Card())
    pool = open_pool()
    for number in range(2):
        at_work(pool)
        workers[number].theirs.close()
        assert answer(pool, workers[number]) == ["device"]
    assert at_work(pool).gpu() is None


def test_a_gpu_that_admits_fewer_workers_than_it_says_keeps_the_others(gpus, open_pool, workers):
    gpus.install(Card())
    pool = open_pool(workers=2)
    pool.arrange(9)
    answer(pool, workers[1], GpuTried("busy or unavailable"))
    answer(pool, workers[0], GpuTried())
    pool.arrange(9)
    assert (len(workers), pool.describe(), pool.notes) == (2, "NVIDIA A100", [])


def test_a_run_waits_for_a_gpu_that_a_colleague_took_just_before_its_proof(
    gpus, open_pool, workers
):
    gpus.install(Card(mode="EXCLUSIVE_PROCESS"))
    pool = at_work(open_pool())
    gpus.install(Card(mode="EXCLUSIVE_PROCESS", processes=1))
    assert answer(pool, workers[0], GpuTried("busy or unavailable")) == ["device"]
    assert "exclusive mode" in pool.arrange(1)


@pytest.mark.parametrize(("free_gb", "is_tried_again"), [(40, False), (3, True)])
def test_a_job_out_of_memory_waits_if_others_have_filled_its_gpu(
    gpus, open_pool, workers, free_gb, is_tried_again
):
    gpus.install(Card())
    pool = at_work(open_pool())
    gpus.install(Card(free_gb=free_gb))
    answer(pool, workers[0], GpuTried(), JobEnded("job", "out_of_memory"))
    assert pool.reduce_concurrency(JOB) == is_tried_again
    assert (pool.arrange(1) is not None) == is_tried_again


def test_a_run_that_falls_back_waits_for_the_cores_that_a_later_run_has(gpus, open_pool, workers):
    gpus.install(Card())
    pool = at_work(open_pool())
    later = join_queue("later")
    answer(pool, workers[0], GpuTried("bad"))
    assert pool.arrange(1) == "waiting for cpu, in use by run later"
    later.claim([])


def test_a_resumed_run_keeps_its_kind_of_gpu_and_its_precision(gpus, open_pool, workers):
    gpus.install(Card(), T4)
    at_work(open_pool(trained("Tesla T4", "fp32")))
    *_, precision = workers[0].theirs.recv()
    assert (workers[0].label, precision) == ("cuda:1", "fp32")


def test_a_search_with_latencies_from_one_kind_of_device_takes_no_other(gpus, open_pool):
    gpus.install(Card())
    with pytest.raises(BadInput, match="resume it on Tesla T4"):
        open_pool(trained("Tesla T4", "fp32", latency_ms=1))
    assert open_pool(trained(None, "fp32", latency_ms=1)).gpu() is None
    assert open_pool(trained(None, "fp32")).gpu().name == "NVIDIA A100"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`", "out_of_memory"),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "out_of_memory"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "out_of_memory"),
        ("cuDNN error: CUDNN_STATUS_BAD_PARAM", "crash"),
    ],
)
def test_a_library_that_cannot_allocate_is_out_of_memory(text, fault):
    assert fault_of(RuntimeError(text)) == fault


def test_a_job_out_of_memory_fails_only_after_an_attempt_alone(gpus, open_pool, workers):
    gpus.install(Card())
    pool, other = open_pool(workers=2), LatencyJob("other", {}, None)
    pool.arrange(9)
    for job in (other, JOB):
        pool.submit(job)
    for worker, job in zip(workers, (other, JOB), strict=True):
        answer(pool, worker, GpuTried(), JobEnded(job.id, "out_of_memory"))
        assert pool.reduce_concurrency(job)
    at_work(pool)
    answer(pool, workers[2], GpuTried(), JobEnded("job", "out_of_memory"))
    assert not pool.reduce_concurrency(JOB)


def test_a_new_run_takes_the_first_kind_of_gpu_that_comes_free(gpus, open_pool, workers):
    busy = Card(load=90, processes=1)
    gpus.install(busy, Card("Tesla T4", (7, 5), total_gb=16, load=90, processes=1))
    pool = open_pool()
    assert "waiting for cuda:0" in pool.arrange(1)
    later = join_queue("later")
    assert later.taken(["GPU-1"])[0]

    gpus.install(busy, T4)
    at_work(pool)
    gpus.install(Card(), T4)
    pool.arrange(1)
    assert [worker.label for worker in workers] == ["cuda:1"]
    [note] = pool.notes
    assert "left out cuda:0" in note
    assert not later.taken(["GPU-0"])[0]
    later.claim([])


def test_a_run_that_has_trained_waits_for_its_own_kind(gpus, open_pool):
    gpus.install(Card(load=90, processes=1), T4)
    assert "waiting for cuda:0" in open_pool(trained("NVIDIA A100", "bf16")).arrange(1)


@pytest.mark.parametrize("spoils", [False, True])
def test_a_worker_that_a_job_has_spoilt_is_replaced(gpus, open_pool, workers, spoils):
    gpus.install(Card())
    pool = at_work(open_pool())
    assert answer(pool, workers[0], GpuTried(), JobEnded("job", spoils_worker=spoils)) == [None]
    at_work(pool)
    assert len(workers) == 1 + spoils


def test_a_worker_that_no_signal_ends_is_left_behind(monkeypatch):
    monkeypatch.setattr(local, "TETHER", ["sh", "-c", "exec sleep 60"])
    monkeypatch.setattr(local, "SECONDS_TO_DIE", 0)
    worker = local.Worker(slots.Slot(("cpu:0",)), 1)
    with monkeypatch.context() as hung:
        hung.setattr(worker._process, "kill", lambda: None)
        assert "stuck" in worker.end()
    worker._process.kill()
    worker._process.wait()
