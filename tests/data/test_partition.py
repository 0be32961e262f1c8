import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.base.errors import BadInput
from engine.data.class_counts import ClassCounts
from engine.data.image_partition import partition_images
from engine.data.partition import TEST, UNUSED, numbered, partition_notes
from engine.data.videos.splits import partition_videos
from engine.spec import Data

SPLITS = ("train", "val", "test")


def patients(seed, count, rare=0.2):
    """Each has one to nine images, and one label."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), random.integers(1, 10, count))
    return (np.arange(count) < max(1, rare * count)).astype(int)[groups], groups


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    count=st.integers(6, 30),
    folds=st.sampled_from([None, 2, 5, "groups"]),
    share=st.floats(0.01, 0.5),
)
def test_no_group_lies_on_two_sides_and_folds_test_each_image_once(seed, count, folds, share):
    labels, groups = patients(seed, count)
    data = Data(folds=folds, val_share=share)
    partition = partition_images({"train": labels}, data, groups).partition
    assert partition.folds == {None: 1, "groups": count}.get(folds, folds)
    for fold in range(partition.folds):
        sides = [set(groups[partition.members(split, fold)]) for split in SPLITS]
        assert all(sides)
        assert sum(map(len, sides)) == len(set.union(*sides)) == count
    if folds:
        assert ((partition.roles == TEST).sum(axis=0) == 1).all()


@pytest.mark.parametrize("count", [40, 600])
def test_every_split_of_every_fold_gets_its_share_of_a_rare_class(count):
    labels, groups = patients(0, count, rare=0.25)
    partition = partition_images({"train": labels}, Data(folds=5), groups).partition
    for fold in range(5):
        test = labels[partition.members("test", fold)]
        assert test.sum() == pytest.approx(labels.sum() / 5, rel=0.25)
        assert len(test) == pytest.approx(len(labels) / 5, rel=0.15)
        assert labels[partition.members("val", fold)].any()


def test_folds_without_groups_are_stratified_exactly():
    labels = np.repeat([0, 1, 2], [50, 20, 5])
    partition = partition_images({"train": labels}, Data(folds=5)).partition
    counts = [np.bincount(labels[partition.members("test", x)]).tolist() for x in range(5)]
    assert counts == [[10, 4, 1]] * 5


@pytest.mark.parametrize("seed", range(5))
def test_a_class_of_three_patients_reaches_all_splits_and_one_of_one_trains(seed):
    labels, groups = patients(seed, 30, rare=0.1)
    labels[groups == 29] = 2
    partition = partition_images({"train": labels}, Data(), groups).partition
    assert [set(labels[partition.members(x)]) for x in SPLITS] == [{0, 1, 2}, {0, 1}, {0, 1}]


def test_folds_leave_a_given_test_set_unused_and_say_so():
    labels = {"train": np.arange(40) % 2, "val": [0, 1], "test": [0, 1, 1]}
    partition = partition_images(labels, Data(folds=4)).partition
    assert (partition.roles[:, 42:] == UNUSED).all()
    assert all(partition.members("val", fold).tolist() == [40, 41] for fold in range(4))
    notes = partition_notes(partition, {k: len(x) for k, x in labels.items()}, "image")
    assert "test set of 3 images stays unused" in notes[-1]


def test_no_fold_trains_on_a_copy_of_what_it_holds_out():
    digests = np.arange(60, dtype=np.uint64) % 50
    splits = partition_images({"train": np.arange(60) % 2}, Data(folds=3), None, digests)
    for fold in range(3):
        train, *held_out = (set(digests[splits.partition.members(x, fold)]) for x in SPLITS)
        assert train.isdisjoint(set.union(*held_out))


def test_a_subset_changes_only_the_training_images():
    labels, groups = patients(0, 30)
    whole, part = (
        partition_images({"train": labels}, Data(folds=3, subset=x), groups).partition
        for x in (None, 20)
    )
    assert len(part.members("train", 2)) == 20
    assert part.digest() == whole.digest()


@pytest.mark.parametrize(
    ("count", "folds", "cause"),
    [
        (2, None, "has 2 groups to train on, but training, validation and testing need 3"),
        (4, 5, "data.folds is 5, but digits has only 4 groups"),
        (101, "groups", "over the limit of 100 folds"),
    ],
)
def test_too_few_or_too_many_groups_are_refused(count, folds, cause):
    labels, groups = patients(0, count)
    with pytest.raises(BadInput, match=cause):
        partition_images({"train": labels}, Data(folds=folds), groups)


def test_videos_are_dealt_by_group_and_by_their_phases():
    labels = [np.repeat([0, 1 + (number < 6)], 20) for number in range(18)]
    splits = {f"v{number}": "train" for number in range(18)}
    groups = [f"surgeon {number // 2}" for number in range(18)]
    partition = partition_videos(splits, labels, groups, Data(folds=3))
    assert np.array_equal(partition.groups, numbered(groups))
    assert np.array_equal(partition.roles[:, ::2], partition.roles[:, 1::2])
    assert [(partition.members("test", fold) < 6).sum() for fold in range(3)] == [2, 2, 2]


def test_a_fold_that_never_trains_on_a_class_is_named_and_cannot_be_kept():
    labels, groups = patients(0, 12, rare=0.4)
    labels[groups == 11] = 2
    partition = partition_images({"train": labels}, Data(folds=3), groups).partition
    blind = next(x for x in range(3) if 2 in labels[partition.members("test", x)])
    counts = ClassCounts(partition, ["a", "b", "c"], labels)
    assert counts.fields()["fullest_folds"] == [x for x in range(3) if x != blind]
    assert counts.notes()[0].startswith(f"'c' is in no training image of fold {blind + 1},")
    assert "The validation set has no images of 'c'." in counts.notes()


def test_a_share_that_comes_to_one_patient_still_validates_on_two_classes():
    groups = np.repeat(np.arange(12), 4)
    labels = (groups >= 8).astype(int)
    partition = partition_images({"train": labels}, Data(folds=3), groups).partition
    for fold in range(3):
        assert {*labels[partition.members("val", fold)]} == {0, 1}


def test_the_groups_take_turns_at_validating():
    groups = np.repeat(np.arange(12), 4)
    partition = partition_images(
        {"train": np.arange(48) % 2}, Data(folds="groups"), groups
    ).partition
    assert len({groups[partition.members("val", fold)[0]] for fold in range(12)}) >= 11
