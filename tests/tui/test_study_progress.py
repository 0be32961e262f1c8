import re

from engine.records.config import Input, TrialConfig
from engine.records.events import Compared
from engine.records.run import Comparison, Trial, Tuning
from engine.spec import Data, Spec, Train
from engine.store.journal import write_database
from engine.store.reading import load_run

WIDE = (160, 50)


def changed(folder, change):
    run = load_run(folder)
    change(run)
    write_database(folder, run)
    return folder


def open_verdict(half_width, **fields):
    interval = (-half_width, half_width)
    return Comparison(score=90, delta=0, interval=interval, verdict="inconclusive", **fields)


def tune(run, chosen):
    """Give the baseline two probes. The second is running, unless one has been chosen."""
    variant, recipes = run.variants["baseline"], [Train(lr=0.01), Train(lr=0.1)]
    variant.tuning = Tuning(keys=["train.lr"], recipes=recipes, chosen=chosen)
    variant.train = recipes[chosen or 0]
    given = Input(fingerprint="", split=Data(), classes=2, shape=[3, 8, 8], mean=[0], std=[1])
    for number, recipe in enumerate(recipes):
        config = TrialConfig(
            network=variant.network, train=recipe, role="probe", seed=100_000, input=given
        )
        probe = run.trials[f"probe{number}"] = Trial.of(f"probe{number}", "baseline", config)
        probe.status = "running"
        if number == 0 or chosen is not None:
            probe.status = "finished"
            probe.outcome = run.trials["t0-0"].outcome.model_copy(update={"test": {}})
    if chosen is None:
        del run.trials["t0-0"], run.trials["t0-1"]


async def test_an_interval_narrows_on_a_scale_that_holds_still(tui, records):
    folder = records.study(status="running", spec=Spec(name="live"))
    with records.live(folder) as journal:
        async with tui(folder, WIDE) as user:
            seen = []
            for half_width in (8, 4):
                found = open_verdict(half_width, wants_seed=True)
                journal.record(Compared(comparisons={"hardswish@initial": found}))
                await user.sees(f"-{half_width}.00 to")
                row = user.line(f"-{half_width}.00 to")
                seen.append((row.index("┤") - row.index("├"), user.line("• a seed")))
            assert "+2" in row.split()
            assert "adding seeds" in row
    (before, axis_before), (after, axis_after) = seen
    assert abs(before - 2 * after) <= 2
    assert axis_before == axis_after


async def test_an_open_verdict_says_what_would_settle_it(tui, records):
    def limit(run):
        run.variants["hardswish@all"].comparison = open_verdict(3, test_set_limits=True)

    async with tui(changed(records.study(), limit)) as user:
        await user.sees("hardswish@all")
        await user.press("down")
        await user.sees("hardswish@initial: needs ~9 seeds")
        await user.press("down")
        await user.sees("hardswish@all: test set is the limit")


async def test_probes_show_by_their_values_while_a_variant_is_tuned(tui, records):
    folder = changed(records.study(status="running"), lambda run: tune(run, None))
    with records.live(folder):
        async with tui(folder) as user:
            await user.sees("tuning, 1/2 probes; lr=0.01 90.00%; lr=0.1 running")
            await user.press("2")
            await user.sees("baseline probe lr=0.01")
            assert "100000" not in user.screen


async def test_a_choice_at_the_edge_is_marked_and_the_tuning_table_is_a_tab_away(tui, records):
    async with tui(changed(records.study(), lambda run: tune(run, 1)), WIDE) as user:
        await user.sees("lr=0.1 ! edge", "chose lr=0.1, the highest tried")
        await user.press("3")
        await user.sees("Tuning: validation accuracy", "A better one may lie beyond")


async def test_failed_trials_have_no_validation_score_and_reused_ones_are_marked(tui, records):
    def fail(run):
        run.trials["t0-0"].reused_from = "b0000009"
        run.variants["hardswish@all"].comparison = Comparison()
        for seed in (0, 1):
            run.trials[f"t2-{seed}"].status, run.trials[f"t2-{seed}"].outcome = "failed", None

    async with tui(changed(records.study(), fail), WIDE) as user:
        await user.sees("2 of 2 failed")
        assert user.line("2 of 2 failed").split()[4:6] == ["–", "–"]
        await user.press("2")
        await user.sees("↺ reused", "Taken from run b0000009")


async def test_compared_runs_get_verdicts_against_the_chosen_variant(tui, records):
    def improve(run):
        for trial in run.trials.values():
            trial.outcome.test["accuracy"] = 93

    records.study(name="old", created=1_767_268_900)
    changed(records.study("a0000002", name="new"), improve)
    async with tui(size=WIDE) as user:
        await user.sees("2 runs")
        await user.press("space", "space", "v")
        await user.sees("new: baseline")
        await user.press("4")
        await user.sees("from old: baseline, 95%")
        assert user.line("new: hardswish@all").split()[3:6] == ["90.00", "93.00", "+3.00"]
        await user.press("end", "b")
        await user.sees("from new: hardswish@all, 95%")
        assert "-3.00" in user.line("old: baseline")


async def test_the_charts_keep_their_height_among_many_variants(tui, records):
    def lengthen(run):
        for name in ("act1", "act2", "act3"):
            run.variants[name].comparison.verdict = "better"
        for trial in run.trials.values():
            trial.outcome.only_class = 0

    async with tui(changed(records.crowd(), lengthen)) as user:
        await user.sees("Training loss", "└", "▌A baseline", "more in Result")
        await user.pilot.pause()
        lines = user.screen.split("\n")
        assert lines.index(user.line("└")) - lines.index(user.line("Training loss")) > 6
        await user.press("end")
        await user.sees("▌R act17", "more in Result")


async def test_a_variant_that_diverged_says_so_and_leaves_the_loss_axis_alone(tui, records):
    def diverge(run):
        run.variants["hardswish@all"].comparison = Comparison(verdict="unstable")
        for trial in run.trials_by_variant()["hardswish@all"]:
            trial.status, trial.outcome, trial.epochs = "diverged", None, []
            trial.loss_at, trial.losses = [0.1, 0.2], [1e20, 9e29]

    async with tui(changed(records.study(), diverge), WIDE) as user:
        await user.sees("✗ unstable, 2 of 2 diverged")
        for keys in ([], ["end"], ["m"], ["l"]):
            await user.press(*keys)
            ticks = [float(x) for x in re.findall(r"(?m)^ *(\S+)┤", user.screen)]
            assert ticks and max(ticks) < 3
            assert "e+29" not in user.screen
