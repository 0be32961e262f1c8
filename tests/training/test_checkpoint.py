import errno
import resource
from contextlib import closing

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from engine.records.run import Epoch
from engine.training.checkpoint import Checkpoint, CheckpointWriter, read_checkpoint, write_tensors
from engine.training.jobs import CHECKPOINT, WorkerContext

EPOCHS = [Epoch(number=1, train_loss=1, val_loss=2, val_score=3, seconds=4)]
MODEL = {"weight": torch.ones(2, 3).bfloat16(), "steps": torch.tensor(7), "none": torch.ones(0)}


def saved(folder):
    place = WorkerContext(folder, "cpu", "cpu", print)
    with closing(CheckpointWriter(place)) as writer:
        writer.write(Checkpoint(EPOCHS, MODEL, {"momentum": torch.ones(6)}, MODEL, "a setting"))
    return place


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


def test_a_sound_checkpoint_reads_back_as_written(tmp_path):
    checkpoint = read_checkpoint(saved(tmp_path))
    assert (checkpoint.epochs, checkpoint.setting) == (EPOCHS, "a setting")
    torch.testing.assert_close(checkpoint.model, MODEL)


def test_a_checkpoint_without_a_checksum_is_used(tmp_path):
    about = {"epochs": "[]", "setting": "a setting"}
    write_tensors(tmp_path / CHECKPOINT, {"model/weight": torch.ones(3)}, about)
    assert read_checkpoint(WorkerContext(tmp_path, "cpu", "cpu", print)).setting == "a setting"


@given(st.data(), st.booleans())
def test_a_checkpoint_cut_or_garbled_anywhere_counts_as_none(tmp_path_factory, data, is_cut):
    place = saved(tmp_path_factory.mktemp("trial"))
    content = (place.folder / CHECKPOINT).read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    rest = b"" if is_cut else bytes([content[at] ^ 0xFF]) + content[at + 1 :]
    (place.folder / CHECKPOINT).write_bytes(content[:at] + rest)
    assert read_checkpoint(place) == Checkpoint()
