import json
import os
import shutil
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tinydb import TinyDB

from engine.base.errors import BadInput
from engine.records.base import FORMAT
from engine.records.events import LossesSeen, StatusChanged, TrialsAdded, TrialStarted
from engine.records.run import Epoch, Run, Trial
from engine.spec import Spec
from engine.store.folder import Notes, RunFolder
from engine.store.index import RunIndex, find_run
from engine.store.journal import Journal, write_database
from engine.store.reading import Follower, load_run

ADDED = TrialsAdded(trials=[Trial(id="t", variant="baseline", seed=0, planned_epochs=9)])


def stored(root, run_id, name="a run", status="finished", created=1.0):
    folder = RunFolder(root / run_id)
    folder.path.mkdir(parents=True)
    write_database(folder, Run(id=run_id, created=created, status=status, spec=Spec(name=name)))
    return folder


def record(folder, *events, save=False):
    with closing(Journal(folder)) as journal:
        for event in events:
            journal.record(event)
        if save:
            journal.save()


def loss(at, value=1.0):
    return LossesSeen(trial="t", at=[at], losses=[value])


def test_stock_tinydb_reads_the_record_and_it_is_strict_json(runs):
    folder = stored(runs, "a1")
    record(folder, ADDED, loss(1, float("nan")), loss(2, float("inf")), save=True)
    with TinyDB(folder.database) as database:
        assert database.table("trials").all()[0]["losses"] == [None, None]
    for text in [folder.database.read_text(), *folder.events.read_text().splitlines()]:
        json.loads(text, parse_constant=pytest.fail)


def test_a_folder_with_only_its_database_holds_the_whole_run_and_can_go_on(runs):
    folder = stored(runs, "a1")
    record(folder, ADDED, loss(1), save=True)
    folder.events.unlink()
    assert load_run(folder).trials["t"].loss_at == [1]
    record(folder, loss(2))
    assert load_run(folder).trials["t"].loss_at == [1, 2]


@given(st.data())
def test_a_log_torn_at_any_byte_keeps_each_whole_event_and_takes_new_ones(tmp_path_factory, data):
    folder = stored(tmp_path_factory.mktemp("torn"), "a1")
    record(folder, ADDED, save=True)
    start = folder.events.stat().st_size
    record(folder, loss(1), loss(2), loss(3))
    content = folder.events.read_bytes()
    torn = content[: data.draw(st.integers(start, len(content)))]
    folder.events.write_bytes(torn)
    whole = [1, 2, 3][: torn[start:].count(b"\n")]
    assert load_run(folder).trials["t"].loss_at == whole
    record(folder, loss(9))
    assert load_run(folder).trials["t"].loss_at == [*whole, 9]


def test_a_restart_voids_what_streamed_after_the_checkpoint(runs):
    folder = stored(runs, "a1")
    epoch = Epoch(number=1, train_loss=1, val_loss=1, val_score=1, seconds=1)
    restart = TrialStarted(trial="t", device="cpu", precision="fp32", epochs=[epoch])
    record(folder, ADDED, loss(0.5), loss(1), loss(1.5), restart)
    assert load_run(folder).trials["t"].loss_at == [0.5, 1]


def test_a_run_is_alive_exactly_while_its_lock_is_held(runs):
    folder = stored(runs, "a1", status="running")
    lock = folder.claim()
    follower, index = Follower(folder), RunIndex(runs)
    assert follower.run.status == index.rows()[0].status == "running"
    with pytest.raises(BadInput, match="still running"):
        folder.remove()
    os.close(lock)
    follower.poll()
    assert follower.run.status == index.rows()[0].status == "interrupted"


def test_a_follower_gets_each_event_once(runs):
    folder = stored(runs, "a1")
    follower = Follower(folder)
    record(folder, ADDED, loss(1))
    assert follower.poll() == [ADDED, loss(1)]
    assert follower.poll() == []


@pytest.mark.parametrize("index", [None, "", "[1]", '{"runs": {"1": {"id": "a1"}}}'])
@pytest.mark.parametrize("damage", ["", "{", "[]", '{"run": {"1": {"format": 1}}}'])
def test_neither_a_bad_index_nor_a_damaged_run_hides_the_others(runs, index, damage):
    stored(runs, "a1")
    stored(runs, "b2").database.write_text(damage)
    if index is not None:
        (runs / "index.json").write_text(index)
    good, bad = RunIndex(runs).rows()
    assert (good.id, good.status, bad.id) == ("a1", "finished", "b2")
    assert "is damaged" in bad.headline


def test_the_list_follows_copies_changes_notes_and_removals(runs):
    first = stored(runs, "a1")
    RunIndex(runs).rows()
    shutil.copytree(first.path, runs / "b2")
    record(first, StatusChanged(status="stopped", at=2), save=True)
    first.write_notes(Notes(name="../renamed", tags=("x", "y")))
    found = {row.id: (row.name, row.status, row.tags) for row in RunIndex(runs).rows()}
    assert found == {"a1": ("../renamed", "stopped", "x y"), "b2": ("a run", "finished", "")}
    first.remove()
    assert [row.id for row in RunIndex(runs).rows()] == ["b2"]


def test_a_newer_format_is_refused_by_name(runs):
    folder = stored(runs, "a1")
    folder.database.write_text(
        folder.database.read_text().replace(f'"format":{FORMAT}', '"format":99')
    )
    with pytest.raises(BadInput, match="run a1 has format version 99"):
        load_run(folder)


def test_a_run_is_found_by_id_prefix_name_or_last_but_never_outside_its_folder(runs):
    stored(runs, "a12", "one", created=1)
    stored(runs, "a13", "two", created=2)
    stored(runs, "b45", "one", created=3)
    stored(runs.parent, "outside")
    found = [find_run(runs, wanted).id for wanted in ("a12", "b", "two", "one", "last")]
    assert found == ["a12", "b45", "a13", "b45", "b45"]
    with pytest.raises(BadInput, match="fits 2 runs"):
        find_run(runs, "a1")
    for wanted in ("../outside", str(runs.parent / "outside"), "", "."):
        with pytest.raises(BadInput, match="there is no run"):
            find_run(runs, wanted)


def test_removing_a_linked_run_leaves_what_it_points_at(runs):
    outside = stored(runs.parent, "outside")
    runs.mkdir()
    (runs / "link").symlink_to(outside.path)
    find_run(runs, "link").remove()
    assert outside.database.exists()
    assert RunIndex(runs).rows() == []
