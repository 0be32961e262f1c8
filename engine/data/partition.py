"""Which examples train, validate and test in each fold. No group lies on two sides."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from engine.base import limits
from engine.base.errors import BadInput
from engine.base.text import counted
from engine.data.splits import SPLITS
from engine.records.segments import Labels
from engine.spec import Data

TRAIN, VAL, TEST = range(3)
UNUSED = -1
SPLIT_SEED = 0
"""The splits are the same for every seed and run, so that their scores can be compared."""
MOST_BUNDLES = 200
"""scikit-learn places one group at a time, so more groups than this are placed in bundles."""
ENOUGH_LABELS = 100_000
"""scikit-learn also loops over every label for every part, so bundles are judged by so many."""


@dataclass(frozen=True, eq=False)
class Partition:
    """An example is an image or a whole video, and has its number within the data set."""

    roles: NDArray[np.int8]
    """(folds, examples): each one's split, as an index into `SPLITS`, or `UNUSED`."""
    groups: Labels | None = None
    """Each example's group, as a number."""
    listed: NDArray[np.int8] | None = None
    """This holds the roles as lists give them, if the folds are given and not drawn."""

    @property
    def folds(self) -> int:
        return len(self.roles)

    def members(self, split: str, fold: int = 0) -> NDArray[np.intp]:
        return np.flatnonzero(self.roles[fold] == SPLITS.index(split))

    def counted(self, split: str) -> NDArray[np.intp]:
        """The examples that a run's record counts: all that are tested, else the first fold's."""
        if split == "test":
            return np.flatnonzero((self.roles == TEST).any(axis=0))
        return self.members(split)

    def groups_of(self, examples: Labels) -> Labels | None:
        return None if self.groups is None else self.groups[examples]

    def group_counts(self) -> dict[str, int]:
        if self.groups is None:
            return {}
        return {split: len(np.unique(self.groups[self.counted(split)])) for split in SPLITS}

    def digest(self) -> str:
        """It is empty for a single split without groups, which the settings alone decide."""
        if self.groups is None and self.folds == 1:
            return ""
        digest = hashlib.sha256(self.roles.clip(min=TRAIN).tobytes())
        digest.update(b"" if self.groups is None else self.groups.astype("<i4").tobytes())
        digest.update(b"" if self.listed is None else self.listed.tobytes())
        return digest.hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class Samples:
    """The labels to spread evenly over the splits: one for an image, and many for a video."""

    labels: Labels
    examples: Labels
    """The example that each label belongs to."""


def numbered(names: Sequence[str]) -> Labels:
    """Number the groups in the order in which they first appear, so that names decide nothing."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int32)


def make_partition(given: Labels, samples: Samples, groups: Labels | None, data: Data) -> Partition:
    """Draw folds, and the splits that are lacking, from the examples that are `given` as training.

    With folds, a given test set stays unused, and a given validation set serves every fold.
    """
    splitter = _Splitter(samples, np.arange(len(given)) if groups is None else groups)
    pool = np.flatnonzero(given == TRAIN)
    what = "training examples" if groups is None else "groups to train on"
    needed = 1 + (VAL not in given) + bool(data.folds or TEST not in given)
    if (count := splitter.count(pool)) < needed:
        raise BadInput(
            f"{data.source} has {count} {what}, but training, validation and testing need "
            f"{needed}, since no {'example' if groups is None else 'group'} may serve two of them"
        )
    if data.folds:
        parts = splitter.deal(pool, folds := _count_folds(data, count, what))
        tested = [pool[parts == fold] for fold in range(folds)]
        given = np.where(given == TEST, UNUSED, given)
    elif TEST in given:
        tested = [np.flatnonzero(given == TEST)]
    else:
        tested = [splitter.hold_out(pool, data.test_share)]

    roles = np.tile(given.astype(np.int8), (len(tested), 1))
    for own, test in zip(roles, tested, strict=True):
        own[test] = TEST
        if VAL not in given:
            if splitter.count(rest := np.flatnonzero(own == TRAIN)) < 2:
                raise BadInput(
                    f"{data.source} has only {count} {what}, so a fold is left with one to both "
                    "train and validate on; raise data.folds"
                )
            own[splitter.hold_out(rest, data.val_share, uses=(roles == VAL).sum(axis=0))] = VAL
    return Partition(roles, groups)


def complete_folds(
    listed: NDArray[np.int8], samples: Samples, groups: Labels | None, data: Data
) -> Partition:
    """Use given folds. One without a validation set holds out a share of its training set."""
    one_split = data.model_copy(update={"folds": None})
    roles = [make_partition(given, samples, groups, one_split).roles for given in listed]
    return Partition(np.concatenate(roles), groups, listed)


def partition_notes(partition: Partition, given: Mapping[str, int], example: str) -> list[str]:
    """Say how the data is divided. `given` counts the examples of each split that it names."""
    notes, groups = [], partition.group_counts()
    if partition.folds > 1:
        sizes = (partition.roles == TEST).sum(axis=1)
        each = f"{sizes.min():,} to " * bool(np.ptp(sizes)) + counted(int(sizes.max()), example)
        how, validation = "stratified by class", "a share of its own training data"
        if partition.listed is not None:
            how = "as given in splits/"
            if (has_own := (partition.listed == VAL).any(axis=1)).any():
                validation = "its own list" + f", or else {validation}" * (not has_own.all())
        elif groups:
            how = f"of {groups['test']:,} whole groups"
            how = "each of one group" if groups["test"] == partition.folds else f"{how} in all"
        if "val" in given:
            validation = "the given validation set"
        notes.append(
            f"{partition.folds} folds, {how}, test {each} each. A fold validates on {validation}. "
            "A seed trains every fold, and is scored on their predictions together."
        )
        if "test" in given:
            notes.append(
                f"The given test set of {counted(given['test'], example)} stays unused, as folds "
                "are drawn from the training set."
            )
    elif groups:
        notes.append(
            f"No group is in two splits: {groups['train']:,} train, {groups['val']:,} validate "
            f"and {groups['test']:,} test."
        )
    return notes


def _count_folds(data: Data, available: int, what: str) -> int:
    folds = data.folds if isinstance(data.folds, int) else available
    if folds > available:
        raise BadInput(f"data.folds is {folds}, but {data.source} has only {available} {what}")
    if folds > limits.FOLDS:
        raise BadInput(
            f"{data.source} has {available:,} {what}, and leaving out each in turn is over the "
            f"limit of {limits.FOLDS} folds; set data.folds to a number, such as 5"
        )
    return folds


@dataclass(frozen=True, eq=False)
class _Splitter:
    samples: Samples
    groups: Labels

    def count(self, pool: Labels) -> int:
        return int(np.count_nonzero(np.bincount(self.groups[pool])))

    def deal(self, pool: Labels, parts: int) -> Labels:
        """Give each example of `pool` one of so many parts, which are alike in their classes."""
        members = np.unique(self.groups[pool], return_inverse=True)[1]
        if parts == members.max() + 1:
            return members
        labels, places = self._samples_of(pool)
        return _deal_groups(labels, members[places], int(members.max()) + 1, parts)[members]

    def hold_out(self, pool: Labels, share: float, uses: Labels | None = None) -> Labels:
        """Take about this share of `pool`, with as many classes as possible on both sides.

        `uses` counts how often each example was taken before, so that folds take turns.
        """
        fraction = Fraction(share).limit_denominator(min(max(20, round(1 / share)), limits.FOLDS))
        count = min(fraction.denominator if fraction else limits.FOLDS, self.count(pool))
        taken, parts = min(max(1, round(share * count)), count - 1), self.deal(pool, count)
        labels, places = self._samples_of(pool)
        table = np.zeros((count, labels.max(initial=0) + 1), np.int64)
        np.add.at(table, (parts[places], labels), 1)
        sizes, used = np.bincount(parts), np.bincount(parts, None if uses is None else uses[pool])

        def merit(first: int, taken: int) -> tuple[int, int, float, float]:
            chosen = (first + np.arange(taken)) % count
            held, wear = table[chosen].sum(axis=0), used[chosen].sum() / sizes[chosen].sum()
            kept, gap = table.sum(axis=0) - held, abs(held.sum() - share * table.sum())
            return int(np.count_nonzero(kept)), int(np.count_nonzero(held)), -wear, -gap

        def best(taken: int) -> tuple[tuple[int, int, float, float], int]:
            first = max(range(count), key=lambda first: merit(first, taken))
            return merit(first, taken), first

        # A score on one class alone would reward a network that always answers with that class.
        (kept, held, *_), first = best(taken)
        if held < 2 and 2 * (taken + 1) < count:
            larger, its_first = best(taken + 1)
            if larger[:2] > (kept, held):
                first, taken = its_first, taken + 1
        return pool[(parts - first) % count < taken]

    def _samples_of(self, pool: Labels) -> tuple[Labels, Labels]:
        """The labels of these examples, and for each its example's place in `pool`."""
        places = np.full(len(self.groups), -1)
        places[pool] = np.arange(len(pool))
        own = places[self.samples.examples]
        return self.samples.labels[own >= 0], own[own >= 0]


def _deal_groups(labels: Labels, owners: Labels, groups: int, parts: int) -> Labels:
    """Return each group's part. `owners` holds the group of each of the `labels`."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    # A group without labels, or too few labels for scikit-learn, is dealt in turn.
    turns = np.random.default_rng(SPLIT_SEED).permutation(groups)
    totals, has_labels = np.bincount(labels), np.bincount(owners, minlength=groups) > 0
    if totals.max(initial=0) < parts or has_labels.sum() < parts:
        first = np.zeros(groups, int)
        first[owners] = labels + 1
        return np.argsort(np.lexsort((turns, -first))) % parts
    if len(labels) == has_labels.sum():
        splits = StratifiedKFold(parts, shuffle=True, random_state=SPLIT_SEED).split(labels, labels)
    else:
        if groups > MOST_BUNDLES:
            rarest = np.full(groups, np.inf)
            np.minimum.at(rarest, owners, totals[labels] + labels / len(totals))
            order = np.lexsort((turns, np.bincount(owners, minlength=groups), rarest))
            turns = np.argsort(order) % MOST_BUNDLES
            kept = _thinned(labels, turns[owners])
            labels, owners = labels[kept], owners[kept]
        # Its own shuffling differs between releases, so it gets the groups under shuffled numbers.
        splits = StratifiedGroupKFold(parts).split(labels, labels, turns[owners])
    part_of_turn = np.arange(groups) % parts
    with warnings.catch_warnings(action="ignore"):  # It warns of classes that some part must lack.
        for part, (_, held_out) in enumerate(splits):
            part_of_turn[turns[owners[held_out]]] = part
    return part_of_turn[turns]


def _thinned(labels: Labels, bundles: Labels) -> NDArray[np.intp]:
    """Pick labels that spread over the bundles as all do. A rare class keeps all of its own."""
    steps = (np.bincount(labels) // MOST_BUNDLES).clip(1, max(1, len(labels) // ENOUGH_LABELS))
    order = np.argsort(labels.astype(np.int64) * MOST_BUNDLES + bundles, kind="stable")
    picked = order[np.arange(len(order)) % steps[labels[order]] == 0]
    return np.union1d(picked, np.unique(bundles, return_index=True)[1])
