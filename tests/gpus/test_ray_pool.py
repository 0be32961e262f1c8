"""Ray's pool and task, with a stand-in for Ray's scheduler. No cluster is started."""

from types import SimpleNamespace

import pytest

from engine.base.errors import BadInput
from engine.records.run import Run
from engine.runner.commitments import Commitments
from engine.runner.pool import JobEnded
from engine.spec import Spec
from engine.store.folder import RunFolder
from tests.gpus.mock import Card, gpus  # noqa: F401

# ruff: noqa: F811

ray = pytest.importorskip("ray")

from engine.runner import ray_pool, ray_task  # noqa: E402
from engine.runner.ray_task import Accepted, Refused  # noqa: E402

JOB = SimpleNamespace(id="job", config=SimpleNamespace(measures=["latency_ms"]))


class Task:
    def __init__(self, options, commitments):
        self.options, self.commitments = options, commitments
        self.reports, self.is_cancelled = [], False

    def __next__(self):
        return self.reports.pop(0)


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    """Returns a function that opens a pool on nodes, and the list of the tasks that it starts."""
    tasks = []

    def remote(**options):
        def start(job, manifest, origin, commitments):
            tasks.append(Task(options, commitments))
            return tasks[-1]

        return lambda function: SimpleNamespace(remote=start)

    def open_pool(device="auto", **counts):
        nodes = [
            {
                "NodeID": x,
                "Alive": True,
                "Resources": {"CPU": 4, "GPU": count, f"accelerator_type:{x}": 1},
            }
            for x, count in counts.items()
        ]
        stand_in = SimpleNamespace(
            nodes=lambda: nodes,
            remote=remote,
            wait=lambda streams, timeout: ([x for x in streams if x.reports][:1], []),
            get=lambda report: report,
            cancel=lambda task, force: setattr(task, "is_cancelled", True),
            get_runtime_context=lambda: SimpleNamespace(get_node_id=lambda: "head"),
        )
        monkeypatch.setattr(ray_pool, "ray", stand_in)
        run = Run(id="a", created=0, spec=Spec(device=device))
        return ray_pool.RayPool(run, RunFolder(tmp_path), "nowhere")

    monkeypatch.setattr(ray_pool, "_connect", lambda *_: None)
    monkeypatch.setattr(ray_pool, "manifest_of", lambda job: None)
    return open_pool, tasks


def submit(pool):
    pool.arrange(9)
    assert pool.has_room()
    pool.submit(JOB)


def refuse(pool, task, node):
    task.reports.append(Refused(node, "cuda:0", "bad"))
    assert [end.fault for end in pool.poll(0)] == ["device"]


def test_gpu_tasks_get_new_workers_on_one_type_of_node_and_keep_to_the_first(cluster):
    open_pool, tasks = cluster
    pool = open_pool(T4=1, A100=2)
    submit(pool)
    assert not pool.has_room()
    tasks[0].reports.append(Accepted("NVIDIA A100", "bf16"))
    assert pool.poll(0) == []
    submit(pool)
    assert not pool.has_room()
    assert tasks[1].options["max_calls"] == 1
    assert list(tasks[1].options["resources"]) == ["accelerator_type:A100"]
    assert tasks[1].commitments == Commitments("bf16", "NVIDIA A100", needs_kind=True)
    assert "left out the nodes with T4" in pool.notes[0]


def test_a_bad_gpu_stays_held_until_none_is_left_and_the_run_takes_the_cpu(cluster):
    open_pool, tasks = cluster
    pool = open_pool(V100=2)
    for number in range(2):
        submit(pool)
        refuse(pool, tasks[number], "V100")
    assert not any(task.is_cancelled for task in tasks)
    submit(pool)
    assert [task.is_cancelled for task in tasks] == [True, True, False]
    assert (tasks[2].options["num_gpus"], tasks[2].options["max_calls"]) == (0, 0)
    assert "went on with the CPU" in pool.notes[-1]


def test_cuda_is_refused_once_every_type_of_node_has_failed(cluster):
    open_pool, tasks = cluster
    pool = open_pool("cuda", V100=1, P100=1)
    for number, node in enumerate(["V100", "P100"]):
        submit(pool)
        refuse(pool, tasks[number], node)
    with pytest.raises(BadInput, match="no GPU works"):
        pool.arrange(9)


@pytest.mark.parametrize(
    ("before", "kind", "after", "last"),
    [
        ("bad", "NVIDIA A100", "", Refused),
        ("", "Tesla T4", "", Refused),
        ("", "NVIDIA A100", "bad", Refused),
        ("", "NVIDIA A100", "", JobEnded),
    ],
)
def test_a_task_proves_its_gpu_before_its_job_and_after_a_crash(
    gpus, monkeypatch, before, kind, after, last
):
    def crash(*_):
        yield "worked"
        return JobEnded("job", "crash", "CUDA error")

    gpus.install(Card())
    context = SimpleNamespace(get_node_id=lambda: "node")
    stand_ins = {
        "ray": SimpleNamespace(get_gpu_ids=lambda: [0], get_runtime_context=lambda: context),
        "log_to_stderr": lambda: None,
        "native_precision": lambda device: "bf16",
        "prove_gpu": lambda: before,
        "prove_in_child": lambda uuid: after,
        "_work": crash,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(ray_task, name, stand_in)
    reports = ray_task.run_job(JOB, None, None, Commitments("bf16", kind, needs_kind=True))
    if not before and kind == "NVIDIA A100":
        assert [next(reports), next(reports)] == [Accepted(kind, "bf16"), "worked"]
    assert isinstance(next(reports), last)
