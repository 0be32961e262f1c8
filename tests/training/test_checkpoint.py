import errno
import itertools
import resource
from contextlib import closing
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from engine.base.errors import BadInput
from engine.records.run import Epoch
from engine.training.checkpoint import (
    Checkpoint,
    CheckpointTimer,
    CheckpointWriter,
    read_checkpoint,
    snapshot,
    write_tensors,
)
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


@pytest.mark.parametrize(("seconds", "every"), [(1, 29), (7, 4), (16, 1), (100, 1)])
def test_checkpoints_are_as_rare_as_can_be_with_under_30_seconds_between_them(seconds, every):
    timer = CheckpointTimer(itertools.count(0, seconds).__next__)
    due = [epoch for epoch in range(1, 100) if timer.is_due()]
    assert due == list(range(every, 100, every))


@pytest.mark.parametrize("given", ["soon", "-1", "nan"])
def test_an_interval_that_is_no_number_of_seconds_is_refused(given, monkeypatch):
    monkeypatch.setenv("HSX_CHECKPOINT_SECONDS", given)
    with pytest.raises(BadInput, match=f"HSX_CHECKPOINT_SECONDS .* not '{given}'"):
        CheckpointTimer(lambda: 0)


def test_a_snapshot_of_a_gpus_tensors_waits_for_it_once(monkeypatch):
    waits = []
    monkeypatch.setattr(torch.cuda, "synchronize", waits.append)
    weight = Mock(is_cuda=True, device="cuda:0")
    snapshot(dict.fromkeys("abc", weight))
    assert [call.kwargs["non_blocking"] for call in weight.detach().to.call_args_list] == [True] * 3
    assert waits == ["cuda:0"]
