from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from engine.base import limits
from engine.base.cache import cached, silent
from engine.base.errors import BadInput
from engine.data.image_cache import cache_builtin, cache_folder
from engine.data.image_decoding import decode_image
from engine.data.image_files import list_images
from engine.data.image_partition import partition_entry
from engine.data.images import describe_images, open_splits
from engine.spec import Data


def entry_of(folder, progress):
    return cache_folder(list_images(folder), Data(size=8), progress)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.new("L", (8, 8), 100), (100, 100, 100)),
        (Image.new("I;16", (8, 8), 100 * 256), (100, 100, 100)),
        (Image.new("RGBA", (30, 11), (10, 20, 30, 255)), (10, 20, 30)),
        (Image.new("RGBA", (8, 8), (10, 20, 30, 0)), (255, 255, 255)),
        (Image.new("RGB", (3, 50), (10, 20, 30)).quantize(), (10, 20, 30)),
    ],
    ids=["grey", "16 bits", "opaque", "transparent", "palette"],
)
def test_any_mode_and_size_becomes_square_rgb(tmp_path, image, expected):
    image.save(tmp_path / "a.png")
    assert np.array_equal(decode_image(tmp_path / "a.png", 8), np.tile(expected, (8, 8, 1)))


def test_a_photo_is_turned_upright(tmp_path):
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was turned a quarter clockwise.
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(decode_image(tmp_path / "a.png", 4), np.rot90(pixels, -1))


def test_stray_files_and_folders_are_passed_over(tmp_path, make_images):
    make_images(tmp_path / "Train")
    make_images(tmp_path / "validation", classes=["dog"], each=2)
    for stray in ("Train/.DS_Store", "Train/cat/._1.png", "Train/cat/Thumbs.db", "README.md"):
        (tmp_path / stray).write_text("x")
    (tmp_path / "Train/.ipynb_checkpoints").mkdir()
    listing = list_images(tmp_path)
    assert listing.classes == ["cat", "dog"]
    assert listing.labels == {"train": [0] * 10 + [1] * 10, "val": [1, 1]}


def test_a_class_named_train_is_a_class(tmp_path, make_images):
    assert list_images(make_images(tmp_path, ["bus", "train"])).classes == ["bus", "train"]


def test_a_test_class_that_training_lacks_is_refused(tmp_path, make_images):
    make_images(tmp_path / "train")
    make_images(tmp_path / "test", classes=["cats"])
    with pytest.raises(BadInput, match="did you mean 'cat'"):
        list_images(tmp_path)


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_broken_image_is_named(tmp_path, make_images, kept_bytes):
    broken = make_images(tmp_path) / "dog/3.png"
    broken.write_bytes(broken.read_bytes()[:kept_bytes])
    with pytest.raises(BadInput, match=r"dog/3\.png is a broken image"):
        entry_of(tmp_path, silent)


def test_an_image_past_the_limit_is_refused_undecoded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 99)
    Image.new("L", (10, 10)).save(tmp_path / "a.png")
    with pytest.raises(BadInput, match="over the limit of 99 pixels"):
        decode_image(tmp_path / "a.png", 8)


def test_the_cache_is_reused_until_a_file_changes(tmp_path, make_images):
    source, heard = make_images(tmp_path), []
    first = entry_of(source, silent)
    assert entry_of(source, lambda *progress: heard.append(progress)) == first
    assert heard == []

    def fingerprint():
        entry = entry_of(source, silent)
        return describe_images(entry, partition_entry(entry, Data())).fingerprint

    before = fingerprint()
    (tmp_path / "cat/0.png").touch()
    assert fingerprint() == before
    Image.new("RGB", (8, 8)).save(tmp_path / "cat/0.png")
    assert fingerprint() != before


def test_of_several_who_want_an_entry_only_one_builds_it():
    builds = []
    with ThreadPoolExecutor(4) as pool:
        entries = set(pool.map(lambda _: cached("tests/shared", builds.append), range(4)))
    assert len(builds) == len(entries) == 1


def test_held_out_images_are_never_trained_on_and_keep_the_classes_shares():
    entry = cache_builtin("digits", 8, silent)
    splits = open_splits(entry, partition_entry(entry, Data()).partition)
    assert sorted(np.concatenate([each.rows for each in splits.values()])) == list(range(1797))
    assert len(splits["test"].rows) == round(0.2 * 1797)
    assert np.ptp(np.bincount(splits["test"].labels)) <= 3


def test_a_subset_thins_the_training_images_evenly_and_leaves_the_others():
    entry = cache_builtin("digits", 8, silent)
    whole, subset = (
        open_splits(entry, partition_entry(entry, Data()).partition),
        open_splits(entry, partition_entry(entry, Data(subset=100)).partition),
    )
    assert np.ptp(np.bincount(subset["train"].labels)) <= 2
    assert np.array_equal(subset["val"].rows, whole["val"].rows)


def test_a_failed_download_says_where_to_put_the_file(tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no route to host")

    monkeypatch.setenv("HSX_CACHE", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.cifar.download_and_extract_archive", offline)
    with pytest.raises(BadInput, match=f"put it at {tmp_path}/downloads/cifar-10-python.tar.gz"):
        cache_builtin("cifar10", 32, silent)
