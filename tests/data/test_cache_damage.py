"""Cache entries that are damaged, or whose builder is stopped."""

import logging
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file

from engine.base import cache_manifest, leases
from engine.base.cache import cached
from engine.runner.kernel_cache import discard_damaged_kernels

FILES = {"large": bytes(range(256)) * 400, "small": b"a few bytes"}
DAMAGES = {
    "cut": lambda path: os.truncate(path, 5),
    "empty": lambda path: os.truncate(path, 0),
    "missing": lambda path: path.unlink(),
    "garbled": lambda path: (path.write_bytes(path.read_bytes()[::-1]), os.utime(path, (1, 1))),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HSX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fill(folder):
    for name, content in FILES.items():
        (folder / name).write_bytes(content)


def link(folder):
    (folder / "linked").hardlink_to(cached("frames/a", fill) / "large")


def offline(folder):
    raise ConnectionError


def contents(entry):
    return {path.name: path.read_bytes() for path in entry.iterdir()}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_built_again_and_the_first_log_says_so(cache, caplog, name, damage):
    DAMAGES[damage](cached("images/a", fill) / name)
    assert contents(cached("images/a", fill)) == FILES
    with caplog.at_level(logging.INFO, "engine"):
        cached("images/a", offline)
        cached("images/a", offline)
    [line] = caplog.messages
    assert "was built again" in line and name in line
    assert sorted(path.name for path in cache.glob("images/*")) == ["a", "a.lock", "a.manifest"]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_to_a_hard_linked_file_is_mended_in_both_entries(damage):
    DAMAGES[damage](cached("videos/a", link) / "linked")
    assert contents(cached("videos/a", link)) == {"linked": FILES["large"]}
    assert contents(cached("frames/a", offline)) == FILES


def test_neither_a_warm_start_nor_a_new_link_reads_a_large_file(monkeypatch):
    cached("videos/a", link)
    read, checksum = set(), cache_manifest._checksum
    monkeypatch.setattr(cache_manifest, "_seen", {})
    monkeypatch.setattr(cache_manifest, "_checksum", lambda p: read.add(p.name) or checksum(p))
    cached("videos/b", link)
    cached("videos/a", offline)
    assert read == {"small"}


def test_a_copied_cache_is_used_as_it_is(cache, tmp_path, monkeypatch):
    cached("images/a", fill)
    shutil.copytree(cache, tmp_path / "copy", copy_function=shutil.copyfile)
    monkeypatch.setenv("HSX_CACHE", str(tmp_path / "copy"))
    assert contents(cached("images/a", offline)) == FILES


def test_an_entry_with_no_manifest_is_built_again(cache):
    (cache / "images/a").mkdir(parents=True)
    (cache / "images/a/large").write_bytes(b"cut")
    assert contents(cached("images/a", fill)) == FILES


def test_whole_weights_with_no_manifest_serve_offline_and_cut_ones_never_do(cache):
    for name in ("whole", "cut"):
        (cache / "weights" / name).mkdir(parents=True)
        save_file({"weight": np.ones(99)}, cache / "weights" / name / "weights.safetensors")
    before = contents(cache / "weights/whole")
    os.truncate(cache / "weights/cut/weights.safetensors", 500)
    assert contents(cached("weights/whole", offline)) == before
    assert contents(cached("weights/whole", fill)) == before
    with pytest.raises(ConnectionError):
        cached("weights/cut", offline)


def test_weights_whose_own_checksums_hold_are_never_downloaded_again(cache):
    for name in ("whole", "garbled"):
        (cache / "weights" / name).mkdir(parents=True)
        with zipfile.ZipFile(cache / "weights" / name / "weights.pyth", "w") as archive:
            archive.writestr("data", "a tensor")
    garbled = cache / "weights/garbled/weights.pyth"
    garbled.write_bytes(garbled.read_bytes().replace(b"a tensor", b"A TENSOR"))
    assert contents(cached("weights/whole", fill)).keys() == {"weights.pyth"}
    assert contents(cached("weights/garbled", fill)) == FILES


def test_a_stopped_builder_is_overtaken_and_does_no_harm_when_it_wakes(monkeypatch):
    monkeypatch.setattr(leases, "PATIENCE", 0.05)
    monkeypatch.setattr(leases.Lease, "renew", lambda self: None)

    def stopped_halfway(folder):
        assert contents(cached("images/a", fill)) == FILES
        (folder / "late").touch()

    assert contents(cached("images/a", stopped_halfway)) == FILES


def test_a_cut_kernel_is_discarded_and_whole_ones_stay(cache):
    folder = cache / "kernels/accelerate"
    folder.mkdir(parents=True)
    one = pickle.dumps(FILES)
    files = {"a.nbi": one * 2, "a.nbc": one, "b.nbi": one, "b.nbc": one[:-9], "c.nbc": b""}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    discard_damaged_kernels()
    assert contents(folder).keys() == {"a.nbi", "a.nbc"}
