"""A trial trains its folds one after another, and is scored on their predictions together."""

import io
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from zipfile import BadZipFile

import numpy as np
import safetensors
import torch

from engine.base.errors import describe_error
from engine.phases.probabilities import pack_probabilities, pool_probabilities, unpack_probabilities
from engine.records.base import Record
from engine.records.config import TrialConfig
from engine.records.events import EpochEnded, Event, LossesSeen, TrialStarted
from engine.records.learnt import Learnt
from engine.records.metrics import METRICS
from engine.records.network import Statistics
from engine.records.predictions import FLOAT_SPLITS, pack_predictions, pool_folds, read_predictions
from engine.records.run import Epoch, FoldOutcome
from engine.spec.runtimes import INT8
from engine.training.checkpoint import State, read_checked, write_checked
from engine.training.jobs import FOLDS, WorkerContext
from engine.training.loader import Evaluation

log = logging.getLogger(__name__)


class FoldRecord(Record):
    outcome: FoldOutcome
    epochs: list[Epoch]
    """They are numbered on from those of the earlier folds."""
    params: int
    learnt: list[Learnt] = []
    measured: dict[str, float] = {}
    statistics: Statistics | None = None
    """The mean and deviation of the features that a temporal network learnt from."""


@dataclass
class FinishedFolds:
    config: TrialConfig
    records: list[FoldRecord] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    weights: State = field(default_factory=dict)
    """The weights of the kept fold, if the run keeps any."""
    int8_graph: bytes = b""
    """The same network as ONNX, if it was quantised."""

    @property
    def epochs(self) -> list[Epoch]:
        return [epoch for record in self.records for epoch in record.epochs]

    @property
    def kept(self) -> int:
        """The fullest fold that is best on its validation data, and of equals the first."""
        metric = METRICS[self.config.metric]
        folds = [fold for fold in self.config.input.fullest_folds if fold < len(self.records)] or [
            0
        ]
        best = metric.best(folds, lambda fold: self.records[fold].outcome.val.get(metric.name))
        return folds[0] if best is None else best

    def next_config(self) -> TrialConfig:
        """Each fold starts from other weights, so that their luck averages out."""
        config, fold = self.config, len(self.records)
        seed = int(np.random.SeedSequence([config.seed, fold]).generate_state(1)[0])
        changes = {"train": config.recipes[fold], "seed": seed if fold else config.seed}
        return config.model_copy(update=changes)

    def numbered_on(self, epoch: Epoch) -> Epoch:
        """An epoch of the fold in training, as the whole trial counts it."""
        number = epoch.number + sum(len(record.epochs) for record in self.records)
        return epoch.model_copy(update={"number": number, "fold": len(self.records)})

    def continuing(self, send: Callable[[Event], None]) -> Callable[[Event], None]:
        """Make the events of the fold in training continue those of the finished ones."""
        earlier = self.epochs

        def send_continued(event: Event) -> None:
            if isinstance(event, TrialStarted):
                event.epochs = [*earlier, *map(self.numbered_on, event.epochs)]
            elif isinstance(event, LossesSeen):
                event.at = [round(len(earlier) + place, 5) for place in event.at]
            elif isinstance(event, EpochEnded):
                event.epoch = self.numbered_on(event.epoch)
            send(event)

        return send_continued

    def pooled(self) -> Evaluation:
        first = self.evaluations[0]
        if len(self.evaluations) == 1:
            return first
        if videos := [each.probabilities for each in self.evaluations if each.probabilities]:
            from engine.training.video_scores import evaluate_videos

            return evaluate_videos(pool_probabilities(videos, self.kept), self.config, self.kept)
        pooled = {
            k: pool_folds([x.predictions[k] for x in self.evaluations]) for k in first.predictions
        }
        return replace(first, predictions=pooled)

    def save(self, context: WorkerContext) -> None:
        tensors = {f"weights/{name}": tensor for name, tensor in self.weights.items()}
        for fold, each in enumerate(self.evaluations):
            videos = each.probabilities
            packed = pack_probabilities(videos) if videos else pack_predictions(each.predictions)
            tensors[str(fold)] = torch.frombuffer(bytearray(packed), dtype=torch.uint8)
        if self.int8_graph:
            tensors["int8"] = torch.frombuffer(bytearray(self.int8_graph), dtype=torch.uint8)
        records = json.dumps([record.model_dump() for record in self.records])
        write_checked(context.folder / FOLDS, tensors, {"records": records})
        context.saved(FOLDS)


def finished_folds(config: TrialConfig, context: WorkerContext) -> FinishedFolds:
    """The folds that an interrupted trial had finished. A damaged file counts as none."""
    path = context.folder / FOLDS
    if not path.exists():
        return FinishedFolds(config)
    try:
        tensors, about = read_checked(path)
        records = [FoldRecord(**record) for record in json.loads(about["records"])]
        packed = [tensors.pop(str(fold)).numpy().tobytes() for fold in range(len(records))]
        graph = tensors.pop("int8").numpy().tobytes() if "int8" in tensors else b""
        weights = {name.removeprefix("weights/"): tensor for name, tensor in tensors.items()}
        return FinishedFolds(
            config, records, [_unpacked(x, config) for x in packed], weights, graph
        )
    except (safetensors.SafetensorError, ValueError, LookupError, BadZipFile) as error:
        log.warning("%s is damaged (%s); its trial starts again", path, describe_error(error))
        return FinishedFolds(config)


def _unpacked(packed: bytes, config: TrialConfig) -> Evaluation:
    """The loss is left out, since only a fold's own training needs it."""
    if config.phases:
        return Evaluation({}, np.nan, probabilities=unpack_probabilities(io.BytesIO(packed)))
    splits = ["val", "test"] if config.is_tested else ["val"]
    splits += [FLOAT_SPLITS[split] for split in splits if config.runtime == INT8]
    return Evaluation({x: read_predictions(io.BytesIO(packed), x) for x in splits}, np.nan)
