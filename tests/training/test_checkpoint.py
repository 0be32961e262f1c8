import errno
import resource

import pytest
import torch
from safetensors.torch import load_file

from engine.training.checkpoint import write_tensors


def test_weights_can_be_read_by_whoever_can_read_other_files(tmp_path):
    write_tensors(tmp_path / "weights", {"a": torch.ones(3)})
    (tmp_path / "other").touch()
    assert (tmp_path / "weights").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_refused_write_keeps_the_old_file_and_raises_the_systems_error(tmp_path):
    write_tensors(tmp_path / "weights", {"a": torch.ones(3)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            write_tensors(tmp_path / "weights", {"a": torch.ones(10_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert raised.value.errno == errno.EFBIG
    assert [path.name for path in tmp_path.iterdir()] == ["weights"]
    assert load_file(tmp_path / "weights")["a"].tolist() == [1, 1, 1]
