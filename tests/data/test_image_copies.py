"""Copies across splits, the test set's fingerprint, and runs of the first release."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from engine.base.cache import silent
from engine.base.errors import BadInput
from engine.data.image_partition import partition_entry
from engine.data.images import open_splits
from engine.data.sources import prepare
from engine.records.data import DataInfo
from engine.records.run import Run
from engine.results.same_data import same_test_data
from engine.spec import Data, Spec


def spec_for(root, **data):
    return Spec.model_validate({"data": {"source": str(root), "size": 8} | data})


def info_of(root, **data):
    return prepare(spec_for(root, **data), silent).info


@pytest.fixture
def pets(tmp_path, make_images):
    for seed, (split, each) in enumerate({"train": 10, "val": 2, "test": 3}.items()):
        make_images(tmp_path / "pets" / split, each=each, size=64, seed=seed)
    return tmp_path / "pets"


def test_copies_in_any_lossless_format_are_left_out_of_training_and_counted(pets):
    shutil.copy(pets / "test/cat/0.png", pets / "train/dog/x.png")
    Image.open(pets / "test/cat/1.png").save(pets / "train/cat/x.bmp")
    Image.open(pets / "test/cat/1.png").convert("RGBA").save(pets / "train/cat/x.tif")
    Image.open(pets / "val/dog/0.png").save(pets / "train/dog/x.webp", lossless=True)
    prepared = prepare(spec_for(pets), silent)
    assert prepared.info.counts == {"train": 20, "val": 4, "test": 6}
    assert open_splits(prepared.entry, prepared.partition)["train"].rows.tolist() == [
        *range(10),
        *range(12, 22),
    ]
    assert prepared.info.notes == [
        "Left out of training: 3 copies of test images.",
        "Left out of training: 1 copy of a validation image.",
    ]


def test_a_jpeg_saved_again_as_png_is_a_copy(pets):
    Image.open(pets / "test/cat/0.png").rotate(90).save(pets / "test/cat/x.jpg")
    Image.open(pets / "test/cat/x.jpg").save(pets / "train/cat/x.png")
    assert info_of(pets).counts["train"] == 20


def test_images_that_are_equal_only_once_scaled_down_are_no_copies(pets):
    pixels = np.array(Image.open(pets / "test/cat/0.png"))
    pixels[0, 0, 0] ^= 1
    Image.fromarray(pixels).save(pets / "train/cat/x.png")
    assert (info_of(pets).counts["train"], info_of(pets).notes) == (21, [])


def test_a_training_set_that_is_mostly_copies_is_refused(pets):
    shutil.copytree(pets / "train", pets / "test", dirs_exist_ok=True)
    with pytest.raises(BadInput, match=r"20 of the 20 training images in .* copies of test images"):
        info_of(pets)


def test_a_validation_set_that_holds_test_images_is_named(pets):
    shutil.copytree(pets / "test", pets / "val", dirs_exist_ok=True)
    assert "holds 6 of the 6 test images" in info_of(pets).notes[0]


@given(seed=st.integers(0, 999), share=st.floats(0.05, 0.2))
def test_no_picture_is_in_two_held_out_splits_and_only_copies_go(tmp_path_factory, seed, share):
    entry = tmp_path_factory.mktemp("entry")
    digests = np.random.default_rng(seed).integers(150, size=100).astype(np.uint64)
    np.save(entry / "train-digests.npy", digests)
    np.save(entry / "train-labels.npy", np.arange(100) % 3)
    partition = partition_entry(entry, Data(test_share=share)).partition
    pictures = [set(digests[partition.members(each)]) for each in ("train", "val", "test")]
    assert sum(map(len, pictures)) == len(set.union(*pictures)) == len(set(digests))


def test_the_test_fingerprint_ignores_all_but_the_test_images(pets, tmp_path):
    before = info_of(pets).test_fingerprint
    moved = shutil.copytree(pets, tmp_path / "moved", copy_function=shutil.copy)
    assert info_of(moved).fingerprint == info_of(pets).fingerprint
    shutil.rmtree(moved / "val")
    shutil.move(moved / "test/cat/0.png", moved / "test/cat/9.png")
    (moved / "train/ant").mkdir()
    shutil.move(moved / "train/cat/0.png", moved / "train/ant")
    assert info_of(moved, size=4, subset=6, val_share=0.3).test_fingerprint == before
    shutil.move(moved / "test/cat/9.png", moved / "test/dog")
    assert info_of(moved).test_fingerprint != before


def test_a_held_out_test_set_changes_with_its_share_alone():
    before = info_of("digits").test_fingerprint
    assert info_of("digits", size=4, val_share=0.3, subset=50).test_fingerprint == before
    assert info_of("digits", test_share=0.3).test_fingerprint != before


def first_release(fingerprint="f", test=6):
    counts = {"train": 20, "val": 4, "test": test}
    return DataInfo(video=False, classes=["cat", "dog"], shape=[3, 8, 8], counts=counts,
                    mean=[0] * 3, std=[1] * 3, fingerprint=fingerprint)  # fmt: skip


def test_a_run_of_the_first_release_keeps_its_images_and_their_pixels(pets):
    shutil.copy(pets / "test/cat/0.png", pets / "train/dog/x.png")
    Image.new("I;16", (8, 8), 0x0A00).save(pets / "train/dog/y.png")
    (pets / "train/cat/more").symlink_to(pets / "val/cat")
    (pets / "test").rename(pets / "test_set")
    resumed = prepare(spec_for(pets), silent, first_release())
    assert resumed.info.counts == {"train": 18, "val": 4, "test": 4}
    assert (open_splits(resumed.entry, resumed.partition)["train"].pixels[-1] == 0x0A).all()
    again = prepare(spec_for(pets), silent, resumed.info)
    assert (again.entry, again.info) == (resumed.entry, resumed.info)


def test_runs_are_compared_by_what_they_store(pets):
    def same(*infos, source=pets):
        runs = [Run(id="", created=0, spec=spec_for(source), data=info) for info in infos]
        return same_test_data(*runs)

    now = info_of(pets)
    assert same(now, info_of(pets, size=4)) is True
    assert same(now, now.model_copy(update={"test_fingerprint": "other"})) is False
    assert same(now, prepare(spec_for(pets), silent, first_release()).info) is True
    assert same(first_release(), first_release(test=9)) is False
    assert same(first_release(), first_release("at another size")) is None
    assert same(first_release(), first_release("at another size"), source="digits") is True
    assert same(now, None) is None
