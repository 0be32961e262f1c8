"""Taking finished trials from other runs, so that nothing is trained twice."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import is_zipfile

from engine.base.errors import BadInput
from engine.base.files import replacing
from engine.records.identity import LENGTH_IN_THE_INDEX, keyed_trials, pace_key, trial_key
from engine.records.network import Network
from engine.records.run import Run, Trial
from engine.records.selection import best_trial
from engine.spec.runtimes import INT8
from engine.store.folder import RunFolder
from engine.store.index import LIVE, RunIndex
from engine.store.reading import load_run
from engine.store.weights import is_damaged
from engine.system.devices import Gpu
from engine.system.environment import environment
from engine.training.jobs import INT8_GRAPH, PREDICTIONS, PROBABILITIES, WEIGHTS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A trial of another run that has finished or diverged."""

    folder: RunFolder
    trial: Trial
    examples: int
    """The number of images or frames that it trained on."""

    @property
    def place(self) -> Path:
        return self.folder.trial(self.trial.id)

    @property
    def weights_files(self) -> list[str]:
        is_quantised = self.trial.config is not None and self.trial.config.runtime == INT8
        return [WEIGHTS, *[INT8_GRAPH] * is_quantised]

    @property
    def has_weights(self) -> bool:
        is_whole = all((self.place / name).is_file() for name in self.weights_files)
        return is_whole and not is_damaged(self.place / WEIGHTS)

    @property
    def needed_files(self) -> list[str]:
        """The files that every trial of its kind keeps."""
        kept = [PREDICTIONS, *[PROBABILITIES] * (self.trial.phases is not None)]
        return kept if self.can_be_exported else []

    @property
    def can_be_exported(self) -> bool:
        return self.trial.role == "seed" and self.trial.outcome is not None


class Reuser:
    """Finds trials for `run` among the other runs in `root`, as they were when it was made."""

    def __init__(self, root: Path, run: Run, gpu: Callable[[], Gpu | None]) -> None:
        """`gpu` gives a GPU of the kind in use, or None for the CPU."""
        self._root, self._run, self._gpu = root, run, gpu
        rows = [row for row in RunIndex(root).rows() if row.id != run.id]
        # The index does not follow a live run's trials, so any of them may hold any key.
        self._live = [row.id for row in rows if row.status in LIVE]
        self._holders: dict[str, list[str]] = {}
        for row in rows:
            for key in row.keys.split():
                self._holders.setdefault(key, []).append(row.id)
        self.data_names = {row.data for row in rows if row.keys or row.status in LIVE}
        """The names of the data on which other runs may have trials to offer."""
        self._opened: dict[str, dict[str, Source]] = {}

    def find(self, trials: Sequence[Trial]) -> dict[str, Source]:
        """The source of each of these trials that need not be trained, by the trial's id."""
        found = {trial.id: source for trial in trials if (source := self._source_of(trial))}
        if self._run.spec.keep == "all":
            return {k: x for k, x in found.items() if x.has_weights or not x.can_be_exported}
        if self._run.spec.keep == "best":
            # The seed that would be exported must come with its weights, or be trained again.
            known = self._run.trials_by_variant()
            offered: dict[str, list[Trial]] = {}
            for trial in (each for each in trials if each.id in found):
                offered.setdefault(trial.variant, []).append(_as(trial, found[trial.id]))
            for name, own in offered.items():
                best = best_trial(self._run, [*known[name], *own])
                if best and best.id in found and not found[best.id].has_weights:
                    del found[best.id]
        return found

    def take(self, trials: Sequence[Trial], folder: RunFolder) -> dict[str, Trial]:
        """Copy the files of the trials that others have trained, and return their records."""
        taken, sources = {}, self.find(trials)
        for trial in (each for each in trials if each.id in sources):
            source = sources[trial.id]
            weights = source.weights_files * (self._run.spec.keep != "none" and source.has_weights)
            with suppress(FileNotFoundError, PermissionError):  # Its run may have gone since.
                for name in (*source.needed_files, *weights):
                    folder.trial(trial.id).mkdir(parents=True, exist_ok=True)
                    with replacing(folder.trial(trial.id) / name) as aside:
                        shutil.copy(source.place / name, aside)
                taken[trial.id] = _as(trial, source)
                log.info("%s is taken from run %s", trial.id, source.folder.id)
        return taken

    def similar(self, network: Network, shape: list[int]) -> Source | None:
        """The latest trial of this network, on this kind of input and device."""
        return next(self._sources(pace_key(network, shape, self._environment(network))), None)

    def _source_of(self, trial: Trial) -> Source | None:
        config = self._run.trials.get(trial.id, trial).config or trial.config
        if config is None or not self._run.spec.reuse:
            return None
        precision = self._run.precision if config.train.precision == "auto" else None
        whole = None
        for source in self._sources(trial_key(config, self._environment(config.network))):
            if precision and source.trial.precision != precision:
                continue  # This run began on another device, and keeps to its precision.
            if all(is_zipfile(source.place / name) for name in source.needed_files):
                if source.has_weights or not source.can_be_exported:
                    return source
                whole = whole or source
        return whole

    def _environment(self, network: Network) -> str:
        return environment(self._gpu(), users_code=network.uses_code)

    def _sources(self, key: str) -> Iterator[Source]:
        for run_id in (*self._holders.get(key[:LENGTH_IN_THE_INDEX], ()), *self._live):
            if source := self._open(run_id).get(key):
                yield source

    def _open(self, run_id: str) -> dict[str, Source]:
        if run_id not in self._opened:
            folder, sources = RunFolder(self._root / run_id), {}
            with suppress(BadInput, OSError):
                run = load_run(folder)
                for key, trial in keyed_trials(run):
                    assert run.data
                    own = run.variants[trial.variant].settings.get("data.subset")
                    examples = own if own and not run.spec.is_video else run.data.counts["train"]
                    sources[key] = Source(folder, trial, examples)
            self._opened[run_id] = sources
        return self._opened[run_id]


def _as(trial: Trial, source: Source) -> Trial:
    """The source's results, under the new trial's names."""
    own = {name: getattr(trial, name) for name in ("id", "variant", "config")}
    return source.trial.model_copy(update=own | {"reused_from": source.folder.id}, deep=True)
