import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from engine.store.folder import RunFolder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"

TINY_STUDY = """
seeds = 2
device = "cpu"
reuse = false

[model]
name = "tiny"
genomes.tiny = [
    { type = "Conv", filters = 8 },
    { type = "Dropout", rate = 0.1 },
    { type = "Conv", filters = 16, stride = 2 },
    { type = "FC", activation = "softmax" },
]

[train]
epochs = 3
batch_size = 64

[swap]
to = ["hardswish"]
"""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test touches the user's cache, or waits in line behind the user's runs."""
    os.environ["HSX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HSX_LOCKS"] = str(tmp_path_factory.mktemp("locks"))


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    """The test's own folder of runs. Whatever still lives in it at the end is stopped."""
    root = tmp_path / "runs"
    monkeypatch.setenv("HSX_RUNS", str(root))
    yield root
    for lock in root.glob("*/lock"):
        RunFolder(lock.parent).stop(patience=5)


@pytest.fixture(scope="session")
def real_data():
    if "HSX_TEST_DATA" not in os.environ:
        pytest.skip("set HSX_TEST_DATA to the folder of real data sets")
    return Path(os.environ["HSX_TEST_DATA"])


class Command:
    """The installed `hsx`, run as a user would."""

    path = str(Path(sys.executable).with_name("hsx"))

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=400,
            **options,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def hsx():
    return Command()


@pytest.fixture(scope="session")
def tiny_study(tmp_path_factory):
    """A spec file: 2 variants x 2 seeds on digits, a fraction of a second each."""
    path = tmp_path_factory.mktemp("specs") / "tiny.toml"
    path.write_text(TINY_STUDY)
    return path


@pytest.fixture(scope="session")
def make_images():
    """Writes `<folder>/<class>/<n>.png`: noise that is brighter in the class's own channel."""

    def make(folder, classes=("cat", "dog"), each=10, size=8, seed=0):
        random = np.random.default_rng(seed)
        for channel, name in enumerate(classes):
            (folder / name).mkdir(parents=True)
            for number in range(each):
                pixels = random.integers(0, 200, (size, size, 3), dtype=np.uint8)
                pixels[..., channel % 3] += 40
                Image.fromarray(pixels).save(folder / name / f"{number}.png")
        return folder

    return make
