"""A search with rivals, against stand-in workers whose scores follow from the job alone."""

import csv
import io
import math
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import pytest
from rich.console import Console

import hsx
from engine.base.errors import BadInput
from engine.experiments.copies import copy_user_files
from engine.experiments.inputs import RunInputs
from engine.experiments.plan import make_plan
from engine.experiments.scheduler import Scheduler
from engine.genomes.genome import parse_genome, plan_genome, total_cost
from engine.records.data import DataInfo
from engine.records.events import DataPrepared, LatencyMeasured, TrialEnded
from engine.records.run import Outcome
from engine.results.document import document
from engine.results.table_exports.contents import run_table
from engine.results.table_exports.table_files import to_csv
from engine.spec.reading import build_spec
from engine.spec.writing import to_toml
from engine.store.folder import RunFolder
from engine.store.journal import Journal, write_database
from engine.store.reading import load_run
from engine.training.jobs import InputFiles, LatencyJob
from hsx_tui.views.run import run_view

DATA = DataInfo(
    video=False,
    classes=list("0123456789"),
    shape=[3, 8, 8],
    counts={"train": 100, "val": 10, "test": 10_000},
    mean=[0.5] * 3,
    std=[0.5] * 3,
    fingerprint="",
)
LARGE = [{"type": "Conv", "filters": 200}, {"type": "Conv", "filters": 200}]
STATED = {"blocks": LARGE[:1], "learning_rate": 0.3, "batch_size": 16, "dropout": 0.5}
SEARCH = {"population": 3, "generations": 2, "max_depth": 3, "max_flops": 500_000}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def spec_of(**texts):
    search = SEARCH | {"strategy": "paper", "finalists": ["accurate"], "rivals": ["large"]}
    table = {"model": {"genomes": {"large": LARGE, "stated": STATED}}, "search": search}
    return build_spec(table, {key.replace("__", "."): text for key, text in texts.items()})


def new_run(path, **texts):
    path.mkdir(exist_ok=True)
    folder = RunFolder(path)
    write_database(folder, make_plan(spec_of(**texts)).as_run("run"))
    with closing(Journal(folder)) as journal:
        journal.record(DataPrepared(data=DATA))
    return folder


def cost_of(config):
    return total_cost(plan_genome(parse_genome(config.network.genome), (3, 8, 8), 10))


def measure(job, lead=5.0, noise=0.1):
    """Rivals are far ahead on validation. Their best recipe is lr 0.1, batch 32, dropout 0.2."""
    if isinstance(job, LatencyJob):
        flops = {name: cost_of(config).flops for name, config in job.configs.items()}
        return LatencyMeasured(milliseconds={k: x / 1e6 for k, x in flops.items()}, flops=flops)
    config, cost, draw = job.config, cost_of(job.config), Random(job.id)
    is_rival, val = config.role in ("probe", "rival"), 50 * draw.random()
    if is_rival:
        # The best rate is twice as high at the batch size that is tried first.
        rate, batch = config.train.lr, config.train.batch_size
        val = 99 - abs(math.log2(rate / (0.1 if batch == 32 else 0.2))) - batch / 20
        val -= abs(config.network.genome["dropout"] - 0.2)
    test = 80 + lead * (not is_rival) + draw.gauss(0, noise)
    outcome = Outcome(
        test={"accuracy": test} if config.is_tested else {},
        val={"accuracy": val},
        best_epoch=1,
        train_seconds=1,
        params=cost.params,
        measured={"latency_ms": cost.flops / 1e6, "memory_mb": 1, "flops": cost.flops},
    )
    return TrialEnded(trial=job.id, status="finished", outcome=outcome)


def close_call(job):
    return measure(job, lead=0.9, noise=0.3)


class Killed(Exception):
    pass


def conduct(folder, workers=1, events=10**6, measure=measure):
    """Return the trials' jobs. The coordinator dies after recording `events` events."""
    trained = []
    with closing(Journal(folder)) as journal, suppress(Killed):
        record, left = journal.record, iter(range(events))

        def mortal(event):
            if next(left, None) is None:
                raise Killed
            record(event)

        journal.record = mortal
        search, running = Scheduler(journal, RunInputs(DATA, InputFiles(Path(), None))), []
        while True:
            while len(running) < workers and (job := search.next_job()):
                running.append(job)
            if not running:
                assert search.experiment.fraction_done() == 1
                break
            journal.record(measure(job := running.pop(0)))
            trained += [] if isinstance(job, LatencyJob) else [job]
            search.job_ended(job)
    return trained


def result(folder):
    return document(load_run(folder))


def test_a_rival_changes_nothing_of_the_search_and_is_never_its_result(tmp_path):
    alone = new_run(tmp_path / "alone", search__rivals="[]", search__max_latency_ms="5")
    beside = new_run(tmp_path / "beside", search__max_latency_ms="5")
    conduct(alone)
    jobs = conduct(beside)
    without, whole = result(alone), result(beside)
    for key in ("id", "genome", "parents", "fitness", "roles"):
        assert [x[key] for x in whole["candidates"]] == [x[key] for x in without["candidates"]]
    assert whole["generations"] == without["generations"]
    assert whole["chosen"]["variant"] == without["chosen"]["variant"]
    assert whole.keys() - without.keys() == {"rivals", "verdicts", "conclusion", "verdict_notes"}
    assert [len(each["trials"]) for each in without["variants"]] == [1]

    [rival] = whole["rivals"]
    assert rival["accuracy"] > max(each["accuracy"] for each in whole["front"])
    assert rival["flops"] > 500_000 and rival["latency_ms"] > 5
    assert rival["epochs"] == whole["front"][0]["epochs"]
    assert not any(job.config.max_latency_ms for job in jobs if job.config.role == "probe")


def test_a_rival_finds_its_best_recipe_without_test_data_and_trains_on_it(tmp_path):
    jobs = conduct(folder := new_run(tmp_path), workers=2)
    [rival] = result(folder)["rivals"]
    assert rival["recipe"] == {"learning_rate": 0.1, "batch_size": 32, "dropout": 0.2}
    probes = [job.config for job in jobs if job.config.role == "probe"]
    assert len(probes) == 5 + 3 + 2 + 3 and not any(each.is_tested for each in probes)
    finals = {x: [j.config for j in jobs if j.config.role == x] for x in ("rival", "finalist")}
    for role in finals:
        assert [(x.seed, x.train.epochs) for x in finals[role]] == [(0, 10), (1, 10), (2, 10)]
    for config in finals["rival"]:
        assert (config.train.lr, config.train.batch_size) == (0.1, 32)
        assert config.network.genome["dropout"] == 0.2


def test_what_the_spec_or_a_genome_fixes_is_not_probed():
    large, stated = make_plan(spec_of(search__rivals="large,stated", train__lr="0.07")).rivals
    assert list(large.choices) == ["batch_size", "dropout"] and not stated.choices
    assert (large.train.lr, stated.train.lr, stated.train.batch_size) == (0.07, 0.07, 16)


def test_seeds_are_added_until_the_verdict_is_that_of_a_study_on_the_same_scores(tmp_path):
    conduct(folder := new_run(tmp_path), measure=close_call)
    whole = result(folder)
    finalist, rival = whole["variants"]
    scores = {x["name"]: {t["seed"]: t["score"] for t in x["trials"]} for x in (rival, finalist)}
    [verdict], expected = whole["verdicts"], hsx.verdicts(scores)[finalist["name"]]
    assert 3 < verdict["pairs"] < 10 and verdict["verdict"] == expected.verdict == "better"
    assert verdict["interval"] == pytest.approx(expected.interval, abs=0.01)
    assert whole["chosen"]["seed"] < 3
    assert whole["finalists"][0]["test_score"] == pytest.approx(finalist["score"])
    # Two convolutions of 200 filters on 8 x 8 pixels, and the output layer.
    flops = 64 * 9 * 200 * (3 + 200) + 2_000
    assert verdict["flops_ratio"] == pytest.approx(whole["finalists"][0]["flops"] / flops)
    assert whole["conclusion"].startswith(f"{finalist['name']} beats large's")


def test_more_rivals_widen_each_interval_and_all_reach_the_tables(tmp_path):
    one = new_run(tmp_path / "one", seeds="3")
    two = new_run(tmp_path / "two", seeds="3", search__rivals="large,stated")
    for folder in (one, two):
        conduct(folder, measure=close_call)
    [alone], [first, second] = result(one)["verdicts"], result(two)["verdicts"]
    assert (first["rival"], second["rival"], first["pairs"]) == ("large", "stated", 3)
    assert first["delta"] == alone["delta"] and first["interval"][1] > alone["interval"][1]

    run, console = load_run(two), Console(width=80, file=io.StringIO())
    console.print(run_view(run, "", 80))
    assert "Against stated, on test accuracy" in console.file.getvalue()
    rows = list(csv.DictReader(io.StringIO(to_csv(run_table(run, {}, flat=True)))))
    assert [row["id"] for row in rows if row["roles"] == "rival"] == ["large", "stated"]
    assert {row["verdict vs stated"] for row in rows} == {"", second["verdict"]}


def test_a_search_that_dies_at_every_stage_equals_an_uninterrupted_one(tmp_path):
    settings = {"search__rivals": "large,stated", "max_seeds": "5"}
    whole, broken = (new_run(tmp_path / name, **settings) for name in ("whole", "broken"))
    expected = [job.id for job in conduct(whole, measure=close_call)]
    trained = []
    for attempt in range(60):
        trained += conduct(broken, events=1 + attempt % 4, measure=close_call)
    trained += conduct(broken, measure=close_call)
    assert sorted(job.id for job in trained) == sorted(expected)
    for key in ("rivals", "verdicts", "candidates", "conclusion"):
        assert result(broken)[key] == result(whole)[key]


def test_a_rival_that_cannot_train_ends_the_run_before_the_search_and_is_tried_again(tmp_path):
    def fail(job):
        return TrialEnded(trial=job.id, status="failed", error="no luck")

    folder = new_run(tmp_path)
    with pytest.raises(BadInput, match=r"no probe of the rival large finished \(no luck\)"):
        conduct(folder, measure=fail)
    assert not load_run(folder).candidates
    conduct(folder)
    [rival] = result(folder)["rivals"]
    assert rival["recipe"] == {"learning_rate": 0.1, "batch_size": 32, "dropout": 0.2}


def test_a_rivals_file_is_copied_and_its_name_hides_no_candidate(tmp_path):
    (file := tmp_path / "c0001.json").write_text('[{"type": "Conv"}]')
    run = make_plan(spec_of(search__rivals=str(file))).as_run("run")
    assert list(run.rivals) == ["rival-c0001"]
    copies = copy_user_files(RunFolder(tmp_path / "run"), run, None)
    assert (tmp_path / "run" / copies[str(file)]).read_text() == file.read_text()


def test_the_settings_of_verdicts_bear_on_a_search_only_if_it_has_rivals():
    assert "margin = 2" in to_toml(spec_of(margin="2"))
    assert "margin" not in to_toml(spec_of(search__rivals="[]"))
    with pytest.raises(BadInput, match=r"margin: has no effect.*name search\.rivals"):
        spec_of(margin="2", search__rivals="[]")
    with pytest.raises(BadInput, match=r"search\.rivals: unknown model 'resnet81'"):
        spec_of(search__rivals="resnet81")
    with pytest.raises(BadInput, match=r"search\.rivals: x3d_m does not take images"):
        make_plan(spec_of(search__rivals="x3d_m"))
