"""Made-up runs with fixed contents, and a user who reads the screen and presses keys."""

import asyncio
import inspect
import math
import os
import time
from contextlib import asynccontextmanager, closing

import numpy as np
import pytest
from rich.text import Text

from engine.phases.decoders import candidates
from engine.phases.probabilities import (
    TrialProbabilities,
    VideoProbabilities,
    write_probabilities,
)
from engine.phases.sweep import sweep
from engine.records.network import Network
from engine.records.phases import Video
from engine.records.run import Comparison, DataInfo, Epoch, Outcome, Progress, Run, Trial, Variant
from engine.records.search import Candidate, Generation, LayerSummary
from engine.records.segments import to_segments
from engine.spec import Spec, Train
from engine.store.folder import RunFolder
from engine.store.journal import Journal, write_database
from engine.training.jobs import PROBABILITIES
from hsx_tui.app import HsxApp
from hsx_tui.views import meters

NOON = 1_767_268_800
PATIENCE = 180


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture(autouse=True)
def _same_everywhere(monkeypatch, tmp_path):
    monkeypatch.setattr(meters, "machine_load", lambda: [Text("cpu 50%")])
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.setenv("HSX_THEME", "dark")
        patch.delenv("NO_COLOR", raising=False)
        time.tzset()
        yield
    time.tzset()


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def messages(self):
        return "\n".join(note.message for note in self.app._notifications)

    def line(self, text):
        return next(line for line in self.screen.split("\n") if text in line)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.app.is_running and time.monotonic() < deadline, self.screen + self.messages
            await asyncio.sleep(0.05)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def answer(self, question, text):
        await self.sees(question)
        self.app.focused.value = text
        await self.press("enter")

    async def click(self, text, offset=0):
        await self.pilot.pause()  # The layout may still be moving the text.
        lines = self.screen.split("\n")
        y = next(number for number, line in enumerate(lines) if text in line)
        await self.pilot.click(offset=(lines[y].index(text) + offset, y))


@pytest.fixture
def tui(runs):
    @asynccontextmanager
    async def opened(folder=None, size=(80, 24)):
        async with HsxApp(runs, folder and folder.id).run_test(size=size) as pilot:
            yield User(pilot)

    return opened


@pytest.fixture
def user_of():
    return User


class Records:
    """Each method stores a finished run and returns its folder."""

    def __init__(self, root):
        self.root = root
        self.locks = []

    def store(self, run):
        folder = RunFolder(self.root / run.id)
        folder.path.mkdir(parents=True, exist_ok=True)
        write_database(folder, run)
        return folder

    def live(self, folder):
        """The test becomes the run's coordinator, until it closes the journal's lock."""
        self.locks.append(folder.claim())
        return closing(Journal(folder))

    def study(self, id="a0000001", name="stem-or-all", variant="hardswish@all", **fields):
        comparisons = {
            "baseline": Comparison(score=90),
            "hardswish@initial": _comparison(0.25, "inconclusive"),
            variant: _comparison(-2, "worse"),
        }
        trials = [
            _trial(f"t{number}-{seed}", variant, seed, pace=1 - number / 4 + seed / 10)
            for number, variant in enumerate(comparisons)
            for seed in (0, 1)
        ]
        defaults = {
            "spec": Spec(name=name, seeds=2),
            "variants": _variants(comparisons),
            "trials": {trial.id: trial for trial in trials},
            "progress": Progress(fraction=1, headline="baseline 90.00%, 1 worse"),
        }
        return self.store(_run(id, defaults | fields))

    def crowd(self, variants=18):
        """Variants that differ in their seeds and their pace."""
        comparisons = {"baseline": Comparison(score=90)}
        comparisons |= {
            f"act{n}": _comparison(n / 9 - 1, "inconclusive") for n in range(1, variants)
        }
        trials = [
            _trial(f"t{number}-{seed}", variant, seed, pace=0.4 + number * 7 % 18 / 15 + seed / 8)
            for number, variant in enumerate(comparisons)
            for seed in range(2 + number % 3)
        ]
        return self.study(variants=_variants(comparisons), trials={x.id: x for x in trials})

    def phases(self, phases=("reach", "grasp", "pull"), video="third"):
        """Videos of 60 frames, 20 for each phase, with 1, 2 and 6 single frames mislabelled."""
        truth = np.repeat(range(3), 20)
        videos = []
        for name, split, flips in (
            ("held-out", "val", [10]),
            ("first", "test", [10]),
            ("second", "test", [10, 30]),
            (video, "test", [5, 12, 25, 32, 45, 52]),
        ):
            predicted = truth.copy()
            predicted[flips] = (predicted[flips] + 1) % 3
            videos.append(VideoProbabilities(name, split, np.eye(3)[predicted], truth))
        found = TrialProbabilities(list(phases), 2.0, None, np.full((4, 4), 0.25), videos)
        windows = [1, 3, 9]
        result, _ = sweep(found, candidates(windows))
        trials = [_trial(name, name, 0, phases=result) for name in ("baseline", "swapped")]
        spec = {"name": "gestures", "model": {"name": "x3d_xs"}, "phases": {"windows": windows}}
        fields = {
            "spec": Spec.model_validate(spec | {"data": {"source": "needle"}}),
            "data": _data(phases, video=True),
            "variants": _variants({trial.id: Comparison(score=100) for trial in trials}),
            "trials": {trial.id: trial for trial in trials},
            "videos": {
                v.name: Video(
                    name=v.name, split=v.split, frames=60, fps=2, truth=to_segments(truth)
                )
                for v in videos
            },
            "created": NOON + 3600,
        }
        folder = self.store(_run("b0000002", fields))
        for trial in trials:
            write_probabilities(folder.trial(trial.id) / PROBABILITIES, found)
        return folder

    def search(self):
        """c0000, c0001 and c0002 are the front. Of them, c0001 is the fittest."""
        points = [(70, 1.0), (90, 2.0), (94, 8.0), (80, 4.0), (60, 6.0)]
        genome = {"blocks": [{"type": "Conv", "filters": 8}, {"type": "FC"}]}
        found = [
            Candidate(
                id=f"c{number:04}",
                generation=number // 2,
                genome=genome,
                label="Conv(8)",
                layers=[LayerSummary(label="Conv(8,3)", shape=[8, 4, 4], params=224, flops=3456)],
                parents=["c0000"] * bool(number),
                status="finished",
                epochs=3,
                metrics={
                    "accuracy": accuracy,
                    "latency_ms": latency,
                    "params": 1000 * (5 - number),
                },
            )
            for number, (accuracy, latency) in enumerate(points)
        ]
        generations = [
            Generation(
                index=index,
                front=["c0000"],
                hypervolume=0.4 + index / 10,
                best_error=10 - 2 * index,
                median_error=20,
                worst_error=40 - index,
                train_seconds=index,
                epochs=3,
            )
            for index in range(3)
        ]
        search = {"strategy": "paper", "weights": {"accuracy": 0.7, "efficiency": 0.3, "memory": 0}}
        search["weights"]["latency"] = 1
        spec = {"kind": "search", "name": "small-nets", "seeds": 1, "train": {"epochs": 1}}
        fields = {
            "spec": Spec.model_validate(spec | {"search": search}),
            "candidates": {each.id: each for each in found},
            "generations": generations,
            "created": NOON + 7200,
        }
        return self.store(_run("c0000003", fields))


def _run(id, fields):
    created = fields.get("created", NOON)
    defaults = {"id": id, "created": created, "ended": created + 90, "status": "finished"}
    return Run(**defaults | {"data": _data("01", video=False)} | fields)


def _data(classes, video):
    counts = {"train": 800, "val": 100, "test": 100}
    return DataInfo(
        video=video, classes=list(classes), shape=[3, 8, 8], counts=counts, mean=[0], std=[1],
        fingerprint=str(video),
    )  # fmt: skip


def _comparison(delta, verdict):
    interval = (delta - 1, delta + 1)
    return Comparison(
        score=90 + delta,
        delta=delta,
        interval=interval,
        verdict=verdict,
        pairs=2,
        seeds_needed=9,
    )


def _variants(comparisons):
    network = Network(model="resnet18")
    return {
        n: Variant(name=n, network=network, train=Train(), comparison=c)
        for n, c in comparisons.items()
    }


def _trial(id, variant, seed, pace=1.0, **fields):
    at = [step / 10 for step in range(1, 41)]
    epochs = [
        Epoch(number=n, train_loss=1, val_loss=2 / n, val_score=95 - 20 / (n * pace), seconds=2)
        for n in range(1, 5)
    ]
    return Trial(
        id=id,
        variant=variant,
        seed=seed,
        planned_epochs=4,
        status="finished",
        loss_at=at,
        losses=[round(2 * math.exp(-pace * epoch), 4) for epoch in at],
        epochs=epochs,
        outcome=Outcome(
            test={"accuracy": 90}, val={"accuracy": 90}, best_epoch=4, train_seconds=8, params=1
        ),
        **fields,
    )


@pytest.fixture
def records(runs):
    made = Records(runs)
    yield made
    for lock in made.locks:
        os.close(lock)
