"""The benchmark's contenders all run. Their times are not tested."""

import subprocess
import sys
from pathlib import Path

import pytest

TINY = ["model.weights=none", "data.subset=128", "train.epochs=1", "seeds=1", "swap.to="]


@pytest.mark.slow
def test_the_study_benchmark_gives_a_row_for_each_contender():
    options = ["--data=digits", "--device=cpu", "--rounds=1", *(f"--set={x}" for x in TINY)]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "study", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()[-3:]] == ["hsx", "tuned", "usual"]
