"""Runs that hold given predictions, as trials would have stored them, without any training."""

import numpy as np
from PIL import Image

from engine.records.config import Input, TrialConfig
from engine.records.data import DataInfo
from engine.records.examples import Examples, write_examples
from engine.records.metrics import score
from engine.records.network import Network
from engine.records.predictions import Predictions, pack_predictions
from engine.records.run import Outcome, Run, Trial, Variant
from engine.spec import Spec, Train
from engine.store.folder import RunFolder
from engine.store.journal import write_database

CLASSES = ["normal", "[b]cyst", "=rare"]
TRUTH = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 2])
ANSWERS = {
    ("baseline", 0): [0, 0, 0, 0, 1, 1, 1, 1, 0, 0],
    ("baseline", 1): [0, 0, 0, 0, 1, 1, 1, 0, 0, 0],
    ("weighted", 0): [0, 0, 0, 2, 1, 1, 1, 0, 2, 2],
    ("weighted", 1): [0, 0, 2, 2, 1, 1, 1, 1, 2, 0],
}
"""Against the baseline, `weighted` wins =rare, loses normal, and goes both ways on the cyst."""
SETUP = {"network": Network(model="resnet18"), "train": Train()}


def sure_of(answers):
    """Probabilities that grow from 50% for the first image to 95% for the tenth."""
    sure = 0.5 + np.arange(10)[:, None] / 20
    return np.where(np.eye(3)[answers], sure, (1 - sure) / 2).astype(np.float32)


def scans(root):
    """A study of wide grey images, two to a patient. The baseline's seed 0 is its chosen trial."""
    files = [root.parent / f"scan{number}.png" for number in range(10)]
    for number, file in enumerate(files):
        Image.new("L", (60, 20), 20 * number + 8).save(file)
    examples = Examples([*map(str, files)], [f"@smith{number // 2}" for number in range(10)])
    return store(root, CLASSES, TRUTH, {k: sure_of(x) for k, x in ANSWERS.items()}, examples)


def store(root, classes, truth, probabilities, examples, **fields):
    """`probabilities` has an array for each variant and seed."""
    folder, count = RunFolder(root / "d0000004"), len(truth)
    data = DataInfo(
        video=False, classes=classes, shape=[3, 8, 8], mean=[0], std=[1], fingerprint="",
        counts=dict.fromkeys(("train", "val", "test"), count),
        class_counts={"test": np.bincount(truth, minlength=len(classes)).tolist()},
    )  # fmt: skip
    seen = Input(
        fingerprint="", split=Spec().data, classes=len(classes), shape=[3, 8, 8], mean=[0], std=[1]
    )
    trials = {}
    for (variant, seed), own in probabilities.items():
        predicted, numbers = own.argmax(axis=1), np.arange(count)
        found = Predictions([(truth, predicted)], False, None, own, numbers, folds=numbers % 2)
        config = TrialConfig(**SETUP, role="seed", seed=seed, input=seen)
        trial = Trial.of(f"{variant}-{seed}", variant, config)
        trial.status = "finished"
        trial.outcome = Outcome(
            val={"accuracy": 50}, test=score(found), best_epoch=1, train_seconds=1, params=1,
            right=np.bincount(truth[truth == predicted], minlength=len(classes)).tolist(),
            predicted=np.bincount(predicted, minlength=len(classes)).tolist(),
        )  # fmt: skip
        folder.trial(trial.id).mkdir(parents=True)
        packed = pack_predictions({"test": found, "val": found.take(numbers[:3])})
        (folder.trial(trial.id) / "predictions.npz").write_bytes(packed)
        trials[trial.id] = trial
    variants = {name: Variant(name=name, **SETUP) for name, _ in probabilities}
    run = {"id": folder.id, "created": 1, "status": "finished", "spec": Spec(seeds=2)}
    write_database(folder, Run(**run | fields, data=data, variants=variants, trials=trials))
    write_examples(folder.examples, examples)
    return folder
