"""Runs whose `db.json` is damaged."""

import os
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.base.errors import BadInput
from engine.records.events import LatencyMeasured, StatusChanged, TrialEnded, TrialsAdded
from engine.records.network import Network
from engine.records.run import Run, Trial, Variant
from engine.spec import Spec, Train
from engine.store.folder import RunFolder
from engine.store.index import RunIndex
from engine.store.journal import Journal, write_database
from engine.store.reading import load_run

NAMES = ("baseline", "other")
EVENTS = [
    StatusChanged(status="running", at=2),
    TrialsAdded(trials=[Trial(id=name, variant=name, seed=0, planned_epochs=1) for name in NAMES]),
    TrialEnded(trial="baseline", status="finished"),
    TrialEnded(trial="other", status="finished"),
    LatencyMeasured(milliseconds={"other": 1.5}),
    StatusChanged(status="finished", at=3),
]


def finished(root, *, snapshot=True, events=EVENTS):
    folder = RunFolder(root / "a1")
    folder.path.mkdir(parents=True)
    variants = {
        name: Variant(name=name, network=Network(model="resnet18"), train=Train()) for name in NAMES
    }
    run = Run(id="a1", created=1.25, spec=Spec(name="é"), variants=variants, left_out=["one"])
    if snapshot:
        write_database(folder, run)
        with closing(Journal(folder)) as journal:
            for event in events:
                journal.record(event)
            journal.save()
        return folder
    for event in events:
        event.apply(run)
    run.events_read = folder.events.write_text("".join(f"{e.model_dump_json()}\n" for e in events))
    write_database(folder, run)
    return folder


@settings(max_examples=30)
@given(st.data(), st.sampled_from([b"", b"\0" * 99, b"\xff]"]))
def test_a_database_cut_anywhere_loses_nothing(tmp_path_factory, data, garbage):
    folder = finished(tmp_path_factory.mktemp("cut"))
    whole, content = load_run(folder), folder.database.read_bytes()
    damaged = content[: data.draw(st.integers(0, len(content) - 1))] + garbage
    folder.database.write_bytes(damaged)
    assert load_run(folder) == whole
    Journal(folder).close()
    assert folder.database.read_bytes() == content
    assert (folder.path / "db.json.damaged-1").read_bytes() == damaged


@settings(max_examples=40)
@given(st.data())
def test_a_log_with_no_snapshot_needs_the_spec_and_variants_or_names_the_loss(
    tmp_path_factory, data
):
    folder = finished(tmp_path_factory.mktemp("cut"), snapshot=False)
    whole, content = load_run(folder), folder.database.read_bytes()
    spec_end, variants_end = content.index(b',"provenance"'), content.index(b',"trials":')
    edges = st.sampled_from([spec_end - 1, spec_end, variants_end - 1, variants_end])
    length = data.draw(edges | st.integers(0, len(content) - 1))
    os.truncate(folder.database, length)
    if length >= variants_end:
        assert load_run(folder) == whole
    else:
        lost = "variants" if length >= spec_end else "spec and variants"
        with pytest.raises(BadInput, match=f"its {lost} are lost"):
            Journal(folder)
        assert folder.database.read_bytes() == content[:length]


def test_a_log_with_no_snapshot_gains_one_when_its_run_is_resumed(runs):
    folder = finished(runs, snapshot=False)
    with closing(Journal(folder)) as journal:
        folder.database.unlink()
        assert load_run(folder) == journal.run


def test_a_log_that_begins_at_a_resume_is_not_taken_for_the_whole_run(runs):
    folder = finished(runs, snapshot=False, events=[StatusChanged(status="queued", at=2), *EVENTS])
    os.truncate(folder.database, folder.database.stat().st_size - 1)
    with pytest.raises(BadInput, match="begins at a resume"):
        load_run(folder)


def test_a_run_with_only_its_log_is_listed_and_another_programs_log_is_not(runs):
    finished(runs).database.unlink()
    (runs / "foreign").mkdir()
    (runs / "foreign/events.jsonl").write_text('{"event":"step"}\n')
    assert [(row.id, row.name, row.status) for row in RunIndex(runs).rows()] == [
        ("a1", "é", "finished")
    ]


@pytest.mark.parametrize("is_cut", [True, False])
def test_a_run_whose_log_is_damaged_too_is_shown_as_partial_and_can_go_on(runs, is_cut):
    folder = finished(runs)
    before, _, after = folder.events.read_bytes().partition(b'"trial":"other"')
    folder.events.write_bytes(before if is_cut else before + after)
    os.truncate(folder.database, folder.database.stat().st_size - 1)
    run = load_run(folder)
    assert run.status == "interrupted" and "recovered only in part" in run.error
    assert [trial.status for trial in run.trials.values()] == ["finished", "queued"]
    with closing(Journal(folder)) as journal:
        for event in EVENTS[3:]:
            journal.record(event)
    folder.database.unlink()
    assert load_run(folder) == journal.run
    assert (journal.run.status, journal.run.error) == ("finished", None)


def test_damage_done_while_the_run_is_alive_is_kept_too(runs):
    folder = finished(runs)
    with closing(Journal(folder)) as journal:
        for damage in ("first", "second"):
            folder.database.write_text(damage)
            journal.save()
    kept = sorted(folder.path.glob("db.json.damaged-*"))
    assert [path.read_text() for path in kept] == ["first", "second"]


def test_a_log_of_a_newer_format_is_refused_by_name(runs):
    folder = finished(runs)
    folder.database.unlink()
    folder.events.write_text(folder.events.read_text().replace('"format":', '"format":9'))
    with pytest.raises(BadInput, match="run a1 has format version 9"):
        load_run(folder)
