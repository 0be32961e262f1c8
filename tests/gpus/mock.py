"""A machine with made-up GPUs, for this process and for every process that a test starts.

from tests.gpus.mock import Card, gpus  # noqa: F401

def test_something(gpus, hsx):
    gpus.install(Card(), Card(load=90, processes=1))
"""

import json
import os
from dataclasses import asdict
from pathlib import Path

import pynvml
import pytest

from engine.system import devices
from tests.gpus import driver
from tests.gpus.driver import Card

__all__ = ["Card", "gpus"]


class Machine:
    def __init__(self, folder):
        self._folder = folder

    def install(self, *cards, driver_cuda=13000):
        """Set the cards, or change them under a live run. NVML writes CUDA 12.2 as 12020."""
        aside = self._folder / "machine.new"
        aside.write_text(json.dumps({"cards": [*map(asdict, cards)], "cuda": driver_cuda}))
        aside.rename(self._folder / "machine.json")

    def tried(self):
        """The UUID of the GPU on which each process has tried to compute, in order."""
        path = self._folder / "tried"
        return path.read_text().split() if path.exists() else []


@pytest.fixture
def gpus(tmp_path_factory, monkeypatch):
    folder, here = tmp_path_factory.mktemp("gpus"), Path(__file__).parent
    paths = [here / "site", here.parents[1], os.environ.get("PYTHONPATH")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, filter(None, paths))))
    monkeypatch.setenv(driver.FOLDER, str(folder))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # so that a value set later is undone too
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    driver.patch_nvml(pynvml, monkeypatch.setattr)
    monkeypatch.setattr(devices, "torch_cuda_version", lambda: driver.TORCH_CUDA)
    machine = Machine(folder)
    machine.install()
    return machine
