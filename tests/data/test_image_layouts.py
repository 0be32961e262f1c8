import numpy as np
import pytest
from PIL import Image

from engine.base.errors import BadInput
from engine.data.image_files import list_images
from engine.results.new_files import gather_files


def lay_out(root, folders):
    """Puts an image in each of the folders. `*` stands for both `cat` and `dog`."""
    for pattern in folders.split():
        for name in ("cat", "dog"):
            folder = root / pattern.replace("*", name)
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.zeros((4, 4), np.uint8)).save(folder / "0.png")
    return root


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("seg_train", "seg_test"),
        ("training_set", "test_set"),
        ("Train_Data", "Test Data"),
        ("trainset", "TestSet"),
        ("train", "test_images"),
        ("pets-train", "pets-test"),
        ("train2017", "test2017"),
        ("train/images", "test/images"),
        ("archive/pets/train", "archive/pets/test"),
        ("training_data/train", "training_data/test"),
    ],
)
def test_splits_are_found_under_their_usual_names_and_the_plan_says_so(tmp_path, train, test):
    for split in (train, test):
        lay_out(tmp_path / split, "*")
    listing = list_images(tmp_path)
    assert listing.classes == ["cat", "dog"]
    assert listing.files["test"] == [f"{tmp_path}/{test}/{name}/0.png" for name in listing.classes]
    assert listing.labels == {"train": [0, 1], "test": [0, 1]}
    [note] = listing.notes
    assert f"the training set from {train}/" in note and f"the test set from {test}/" in note


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("beaker test_tube train", "beaker test_tube train"),
        ("test_tube train_station", "test_tube train_station"),
        ("invalid valid", "invalid valid"),
        ("contest/a strain/a", "contest strain"),
        ("beaker/a beaker/b test_tube/a test_tube/b", "beaker test_tube"),
        ("train/test_tube train/train test/test_tube test/train", "test_tube train"),
        ("train/test train/train test/test test/train", "test train"),
        ("pets/*", "cat dog"),
        ("pets_train/*", "cat dog"),
        ("train/* test/cat/kittens", "cat dog"),
    ],
)
def test_classes_are_classes_whatever_their_names(tmp_path, folders, classes):
    assert list_images(lay_out(tmp_path, folders)).classes == classes.split()


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train test", "named like splits but with no class folders inside"),
        ("seg_train seg_test seg_pred", "named like splits but with no class folders inside"),
        ("* test_images", "named like splits but with no class folders inside"),
        ("seg_test/* seg_pred", "has seg_test/ but no train/<class>/"),
        ("train_a/* train_b/* test_a/* test_b/*", "could be the test set"),
        ("big_train/* final_test/*", "could be splits or classes"),
        ("bus/a bus/b car/a car/b train/a train/b", "could be splits or classes"),
        ("fold1/* fold2/* fold3/*", "could be splits or classes"),
        ("Split_0/* Split_1/*", "could be splits or classes"),
        ("bus train train/steam", "could be splits or classes"),
        ("*/train */test", "would be a class, but it holds splits of its own"),
        ("docs pets/train/* pets/test/*", "pets would be a class, but it holds splits of its own"),
    ],
)
def test_a_layout_with_two_readings_is_refused(tmp_path, folders, message):
    with pytest.raises(BadInput, match=message):
        list_images(lay_out(tmp_path, folders))


def test_whatever_is_ignored_is_named(tmp_path):
    lay_out(tmp_path, "train/* train test/cat seg_pred/seg_pred")
    (tmp_path / "train/bird").mkdir()
    (tmp_path / "train/cat/1.HEIC").touch()
    (tmp_path / "train/dog/more").symlink_to(tmp_path / "unmounted")
    assert list_images(tmp_path).notes == [
        "Ignored, as they are neither a split nor a class with images: seg_pred/, train/bird/.",
        "Ignored, as they lie in no class folder: train/0.png.",
        "Ignored, as their format is not read: train/cat/1.HEIC.",
        "Ignored, as they are links that lead nowhere or in a circle: train/dog/more.",
    ]


def test_linked_folders_are_followed_once_and_never_in_a_circle(tmp_path):
    root, store = lay_out(tmp_path / "set", "*"), lay_out(tmp_path / "store", ".")
    links = {
        "cat/more": store,
        "cat/again": store,
        "dog/up": root,
        "dog/top": tmp_path,
        "all": root,
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    (store / "back").symlink_to(root / "cat")
    (store / "itself").symlink_to(store / "itself")
    expected = [root / "cat/0.png", root / "cat/again/0.png", root / "dog/0.png"]
    assert list_images(root).files == {"train": list(map(str, expected))}
    assert gather_files([root], video=False) == expected


def test_an_image_whose_link_is_broken_is_refused(tmp_path):
    (lay_out(tmp_path, "*") / "cat/1.png").symlink_to("gone.png")
    with pytest.raises(BadInput, match=r"1\.png is a link that leads nowhere"):
        list_images(tmp_path)


def test_subfolders_that_every_class_has_are_named(tmp_path):
    [note] = list_images(lay_out(tmp_path, "north/* south/*")).notes
    assert note == "Every class has the subfolders cat, dog, which are not classes."
