import shlex

from engine.spec.reading import load_spec
from engine.store.folder import RunFolder
from engine.store.index import RunIndex
from engine.store.reading import load_run


def only_run(runs):
    [row] = RunIndex(runs).rows()
    return load_run(RunFolder(runs / row.id))


async def fill(user, label, text, offset=25):
    await user.click(f" {label} ", offset=offset)
    await user.press("ctrl+shift+a", *text)


async def test_the_study_form_leads_to_a_finished_run_that_takes_more_seeds(tui, runs, tiny_study):
    async with tui() as user:
        await user.press("n", "ctrl+o")
        await user.answer("Load a preset", str(tiny_study))
        await user.sees("2 variants × 2 seeds", "■ 2 relu")
        await fill(user, "seeds", "1", offset=12)
        await user.click("gelu")
        await user.sees("3 variants × 1 seed")
        await user.press("ctrl+r")
        await user.sees("✓ finished", "gelu@all")
        await user.until(lambda: not any(RunFolder(path).is_alive() for path in runs.iterdir()))
        await user.press("a")
        await user.answer("How many seeds", "2")
        await user.sees("✓ finished", "├")
    run = only_run(runs)
    assert list(run.variants) == ["baseline", "hardswish@all", "gelu@all"]
    assert [trial.status for trial in run.trials.values()] == ["finished"] * 9


async def test_the_search_form_leads_to_a_finished_run(tui, runs, tmp_path):
    (tmp_path / "small.toml").write_text(
        'device = "cpu"\nworkers = 1\n[data]\nsubset = 100\n[train]\nepochs = 1\n'
        '[search]\nblocks = ["Conv"]\nmax_depth = 3\nmax_flops = 300_000\nfinalists = []\n'
    )
    async with tui() as user:
        await user.press("N", "ctrl+o")
        await user.answer("Load a preset", "small.toml")
        await user.sees("--set name=small")
        await user.click("random")
        await fill(user, "population", "2")
        await fill(user, "generations", "1")
        await user.press("ctrl+r")
        await user.sees("✓ finished", "fittest")
    run = only_run(runs)
    assert run.spec.search.strategy == "random"
    assert [each.status for each in run.candidates.values()] == ["finished"] * 2


async def test_one_key_retrains_a_candidate_as_a_study(tui, records, runs):
    async with tui(records.search()) as user:
        await user.sees("◆ c0001")
        await user.press("t")
        await user.sees("small-nets-c0001", "✓ finished", "Training loss")


async def test_the_map_counts_sites_and_its_cells_become_variants(tui):
    async with tui() as user:
        await user.press("n")
        await user.sees("■ 17 relu")
        assert [word for word in user.line("middle").split() if word.isdigit()] == ["8", "4", "4"]
        await user.click("17 relu")
        await user.sees("tick at least one place")
        await user.press("up", "up", "right", "space")
        await user.sees("2 variants × 3 to 10 seeds", "swap.groups=middle")
        await user.press("pageup")
        await user.sees("differs from the baseline")
        await user.press("down", "down")
        await user.sees("hardswish@middle/a", "layer2.0.relu#1")


async def test_a_fault_shows_beside_its_field_and_nothing_starts(tui, runs):
    async with tui() as user:
        await user.press("N")
        await user.sees("population")
        await fill(user, "population", "1")
        await user.sees("✗ should be greater than or equal to 2")
        lines = user.screen.split("\n")
        assert "✗" in lines[lines.index(user.line("population")) + 1]
        await user.press("ctrl+r")
        await user.until(lambda: "Not started" in user.messages)
        await user.press("escape")
        await user.sees("lose the changes")
    assert not runs.exists()


async def test_the_saved_file_and_the_shown_command_are_the_same_spec(tui, make_images, tmp_path):
    make_images(tmp_path / "my photos")
    async with tui() as user:
        await user.press("N")
        await user.sees("other…")
        await user.click("other…")
        await user.sees("tab complete")
        await user.press("m", "tab", "enter")
        await fill(user, "minutes", "2.5")
        await user.press("ctrl+y", "ctrl+s")
        await user.answer("Save the spec", "saved.toml")
        await user.until((tmp_path / "saved.toml").exists)
        _, _, preset, *words = shlex.split(user.app.clipboard)
    saved = load_spec(tmp_path / "saved.toml")
    assert saved == load_spec(preset, words[1::2])
    assert (saved.data.source, saved.search.minutes) == (str(tmp_path / "my photos"), 2.5)


async def test_a_clone_opens_in_the_form_with_the_runs_settings(tui, records):
    async with tui(records.search()) as user:
        await user.sees("◆ c0001")
        await user.press("c")
        await user.sees("New search", "● paper", "small-nets")


async def test_folds_and_the_metric_are_on_the_first_page_and_the_size_on_the_datas(tui):
    async with tui() as user:
        await user.press("n")
        await user.sees("■ 17 relu", " name ")
        await user.click("balanced_accuracy")
        await user.press("up", "up", "5")
        await user.sees("× 5 folds", "metric=balanced_accuracy")
        await user.press("pagedown", "pagedown")
        await fill(user, "size", "8,24")
        await user.press("pageup", "pageup", "pageup")
        await user.sees("10 classes, 8 × 24")
