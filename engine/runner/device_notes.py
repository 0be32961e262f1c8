"""Keeping a run's notes on its devices, which may span several resumes."""

import logging
from itertools import takewhile

from engine.records.events import DeviceNoted, ProvenanceNoted
from engine.runner.pool import Pool
from engine.store.journal import Journal
from engine.system.devices import Gpu

log = logging.getLogger(__name__)

RESUMED = "The run was then resumed and chose its devices anew, so the notes above are of the past."
LEAST_CAPABILITY = {"bf16": (8, 0), "fp16": (7, 0)}
"""The compute capability from which a GPU has tensor cores for each precision."""


class DeviceNotes:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._hardware = ""
        self._current = set(takewhile(RESUMED.__ne__, reversed(journal.run.device_notes)))
        """The notes since the last `RESUMED`."""
        self._are_inherited = bool(self._current)

    def update(self, pool: Pool) -> None:
        """Record the pool's hardware and its new notes."""
        run, notes = self._journal.run, list(pool.notes)
        if is_new := (hardware := pool.describe()) not in ("", self._hardware):
            self._hardware = hardware
            self._journal.record(ProvenanceNoted(provenance={"device": hardware}))
            if run.precision and run.provenance["device"] != hardware:
                slow = ", which may be slow there" * _may_be_slow(run.precision, pool.gpu())
                notes.append(
                    f"The run moved to {hardware}. It keeps to {run.precision}{slow}, and its "
                    "training times come from more than one device."
                )
        has_lapsed = is_new and not self._current.issubset(notes)
        if self._are_inherited and (has_lapsed or not self._current.issuperset(notes)):
            self._journal.record(DeviceNoted(note=RESUMED))
            self._current, self._are_inherited = set(), False
        for note in notes:
            if note not in self._current:
                log.warning("%s", note)
                self._journal.record(DeviceNoted(note=note))
                self._current.add(note)


def _may_be_slow(precision: str, gpu: Gpu | None) -> bool:
    capability = (gpu.capability if gpu else None) or (0, 0)
    return capability < LEAST_CAPABILITY.get(precision, (0, 0))
