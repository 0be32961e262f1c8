import numpy as np
import pytest
from PIL import Image

from engine.base.errors import BadInput
from engine.data.videos.indexing import index_videos
from engine.spec import Spec

FOLDS = {
    "train.split1": "cdef",
    "test.split1": "ab",
    "train.split2": "abef",
    "test.split2": "cd",
    "train.split3": "abcd",
    "test.split3": "ef",
}


@pytest.fixture
def index(tmp_path):
    """Indexes six videos, a to f, with these lists."""
    for folder in ("features", "labels", "splits"):
        (tmp_path / folder).mkdir()
    for name in "abcdef":
        np.save(tmp_path / f"features/{name}.npy", np.full((3, 8), ord(name)))
        (tmp_path / f"labels/{name}.txt").write_text("cut\n" * 4 + "mix\n" * 4)

    def index(lists, groups=None, kind="study", **data):
        for path in (tmp_path / "splits").iterdir():
            path.unlink()
        for name, videos in lists.items():
            if videos is not None:
                text = "".join(f"{video}.txt\n" for video in videos)
                (tmp_path / f"splits/{name}.bundle").write_text(text)
        if groups:
            rows = "".join(f"{x},{y}\n" for x, y in zip("abcdef", groups, strict=True))
            (tmp_path / "groups.csv").write_text(f"name,group\n{rows}")
            data["groups"] = str(tmp_path / "groups.csv")
        spec = Spec.model_validate({"kind": kind, "data": {"source": str(tmp_path), **data}})
        return index_videos(spec.with_backbone())

    return index


def members(found, split):
    partition = found.partition
    return [
        "".join(found.videos[number].name for number in partition.members(split, fold))
        for fold in range(partition.folds)
    ]


@pytest.mark.parametrize("folds", [None, 3])
def test_given_folds_are_used_as_they_are(index, folds):
    found = index(FOLDS, folds=folds)
    assert members(found, "test") == ["ab", "cd", "ef"]
    learnt = zip(members(found, "train"), members(found, "val"), strict=True)
    assert ["".join(sorted(train + val)) for train, val in learnt] == ["cdef", "abef", "abcd"]
    assert all(members(found, "val"))
    assert any(note.startswith("3 folds, as given in splits/") for note in found.notes)


def test_folders_of_frames_take_given_folds_too(index, tmp_path):
    for name in "abcdef":
        (tmp_path / "videos" / name).mkdir(parents=True)
        for frame in range(8):
            Image.new("RGB", (8, 8)).save(tmp_path / f"videos/{name}/{frame}.png")
    found = index(FOLDS)
    assert found.video_files and members(found, "test") == ["ab", "cd", "ef"]


def test_a_fold_validates_on_its_own_list_and_trains_on_the_rest_if_it_has_no_list(index):
    found = index(FOLDS | {"train.split2": None, "val.split2": "af"})
    assert members(found, "val")[1] == "af" and members(found, "train")[1] == "be"


def test_validation_takes_whole_groups(index):
    assert set(members(index(FOLDS, groups="xxyyzz"), "val")) <= {"ab", "cd", "ef"}


def test_a_subset_limits_each_folds_training_videos(index):
    assert [len(each) for each in members(index(FOLDS, subset=2), "train")] == [2, 2, 2]


def test_another_number_draws_new_folds(index):
    found = index(FOLDS, folds=2)
    assert sorted("".join(members(found, "test"))) == list("abcdef") and found.partition.folds == 2
    assert any("3 folds in splits/ are not used" in note for note in found.notes)


def test_one_pair_is_a_single_split(index):
    assert members(index({"train.split2": "abef", "test.split2": "cd"}), "test") == ["cd"]


def test_untested_videos_and_other_lists_get_a_note(index):
    notes = index(FOLDS | {"test.split3": "e", "all_files": "abcdef"}).notes
    assert "No fold tests f." in notes and "Ignored in splits/: all_files.bundle." in notes


def test_other_training_lists_are_another_partition(index):
    lists = FOLDS | {"train.split1": "cde", "val.split1": "f"}
    fewer = lists | {"train.split1": "cd"}
    assert index(lists).partition.digest() != index(fewer).partition.digest()


@pytest.mark.parametrize(
    ("changes", "settings", "cause"),
    [
        ({"train.split1": "acdef"}, {}, "'a' is also in .*test.split1.bundle line 1"),
        ({"train.split2": "bef", "test.split2": "acd"}, {}, "splits 1 and 2 both test 'a'"),
        ({}, {"groups": "xyyzww"}, "split 1 has 'b' in test and 'c' in train"),
        ({"test.split2": None}, {}, "add test.split2.bundle"),
        ({"train.split2": ""}, {}, "train.split2.bundle: names no video"),
        ({"tset.split4": "a"}, {}, "tset.split4.bundle: is no split"),
        ({"val": "a"}, {}, "val.bundle: has no number"),
        ({}, {"kind": "search"}, "a search would choose networks"),
    ],
)
def test_unsound_folds_are_refused(index, changes, settings, cause):
    with pytest.raises(BadInput, match=cause):
        index(FOLDS | changes, **settings)
