import shlex
import threading
from pathlib import Path

import pytest

from engine.base.errors import BadInput
from engine.experiments.forecast import Forecast
from engine.experiments.plan import make_plan
from engine.spec.reading import load_spec
from engine.spec.writing import to_command, to_toml
from hsx_tui.completion import completions
from hsx_tui.draft import Draft, preview
from hsx_tui.screens import form

MODEL = '[model]\nname = "tiny"\ngenomes.tiny = [{ type = "Conv", filters = 4 }]\n'
TABLES = """
[vary]
train.lr = [0.01, 0.1]
train.flip = [true]
[tune]
train.weight_decay = [0, "auto"]
[variants.'v1.5 "[b]']
train.optimizer = "adamw"
train.epochs = 2
[labels]
"train.lr=0.01" = "slow, steady"
"""


@pytest.fixture
def spec_file(tmp_path):
    def write(text):
        (tmp_path / "spec.toml").write_text(text)
        return str(tmp_path / "spec.toml")

    return write


def spec_of_command(command):
    _, _, preset, *words = shlex.split(command)
    return load_spec(preset, words[1::2])


def test_the_tables_pass_through_a_draft_a_file_and_a_command_unchanged(spec_file):
    path = spec_file('against = "train.lr=0.1"\n' + MODEL + TABLES)
    draft, spec = Draft.read(path), load_spec(path)
    assert draft.tables.vary == {"train.lr": "0.01, 0.1", "train.flip": "true"}
    assert draft.spec() == spec
    assert spec_of_command(to_command(draft.spec())) == spec
    assert load_spec(spec_file(to_toml(draft.spec(), commented=True))) == spec
    assert Draft.of_run(make_plan(spec).spec).spec() == spec


def test_values_that_hold_commas_stay_whole(spec_file):
    varied = '[vary]\n"model.activations" = [{ first = "gelu", last = "mish" }]'
    assert Draft.read(spec_file(varied)).spec() == load_spec(spec_file(varied))


@pytest.mark.parametrize(
    ("text", "place", "problem"),
    [
        ("[vary]\ntrain.lr = [0.1, -1]\ntrain.epochs = [2]", "vary.train.lr", "should be greater"),
        ("[tune]\ndata.size = [8]", "tune.data.size", "only settings of [train]"),
        ("[variants.a]\ntrain.lr = 1\n[variants.b]\ntrain.lr = 0", "variants.b.train.lr", "should"),
        ('[variants.a]\nmodel.name = "x3d_xs"', "variants.a", "model.name: x3d_xs does not take"),
        ('[labels]\nbaseline = "A"\ngone = "B"', "labels.gone", "there is no variant 'gone'"),
    ],
)
def test_a_faulty_entry_loads_and_has_its_own_problem(spec_file, text, place, problem):
    problems = preview(Draft.read(spec_file(MODEL + text))).problems
    assert list(problems) == [place]
    assert problems[place].startswith(problem)


@pytest.mark.parametrize("text", ["vary = 3", "[variants]\na = 3", "[search]\n[tune]\nx = [1]"])
def test_a_table_that_the_form_cannot_hold_is_refused(spec_file, text):
    with pytest.raises(BadInput):
        Draft.read(spec_file(text))


def test_variants_stay_on_offer_while_the_reference_is_unknown(spec_file):
    found = preview(Draft.read(spec_file(f'against = "x"\n{MODEL}[vary]\ntrain.epochs = [2]')))
    assert (list(found.problems), found.variants) == (["against"], ["baseline", "train.epochs=2"])


def test_a_setting_is_completed_from_its_last_part():
    assert completions("lr", ["train.lr", "train.flip"], paths=False) == ["train.lr"]


async def test_variants_are_added_renamed_and_removed_without_toml(tui, spec_file, monkeypatch):
    forecast = Forecast({"a0000001": 3}, seconds=90, most_seconds=300)
    monkeypatch.setattr(form, "foresee_apart", lambda *_: forecast)
    async with tui() as user:
        await user.press("n", "ctrl+o")
        await user.answer("Load a preset", spec_file(MODEL))
        await user.sees("1 variant ×")
        await user.press("pagedown", "enter")
        await user.answer("Vary", "lr")
        await user.sees("type a value")
        await user.press(*"0.01, x")
        await user.sees("not 'x'", "✗ should be a valid number")
        lines = user.screen.split("\n")
        assert "✗ should be a valid number" in lines[lines.index(user.line("0.01, x")) + 1]
        await user.press("backspace", *"0.1")
        await user.sees("3 variants ×")

        await user.click("+ a named variant")
        await user.answer("Name the variant", "adam")
        await user.answer("Set in adam", "optim")
        await user.sees("a value: sgd adamw")
        await user.press(*"adamw")
        await user.sees("4 variants ×")
        await user.click("baseline ▾")
        await user.answer("Compare the others with", "ad")
        await user.sees("adam ▾")
        await user.click("+ label")
        await user.answer("Give a label to", "adam")
        await user.sees("its name in tables")
        await user.press(*"Ours")
        await user.sees("✓ 4 variants")
        await user.click("adam ")
        await user.answer("Name the variant", "mine")
        await user.sees("mine ▾", "mine  Ours")

        await user.sees("✓ 4 variants")
        await user.click("+ tune")
        await user.answer("Tune", "data.size")
        await user.until(lambda: "only settings of [train]" in user.messages)
        await user.click("0.01, 0.1")
        await user.press("ctrl+d")
        await user.sees("2 variants ×", "3 reused, ~90 s+")
        await user.press("ctrl+y", "pageup", "pageup", "end")
        await user.sees("Reuses 3 trials of run a0000001")
        spec = spec_of_command(user.app.clipboard)
    assert (spec.vary, spec.variants) == ({}, {"mine": {"train.optimizer": "adamw"}})
    assert (spec.against, spec.labels) == ("mine", {"mine": "Ours"})


async def test_the_first_page_fits_the_smallest_terminal(tui):
    async with tui() as user:
        await user.press("n")
        await user.sees("■ 17 relu", " data ", " seeds ", " margin ", " name ", "$ hsx run")


async def test_the_verdict_on_an_earlier_draft_does_not_pass_for_current(tui, monkeypatch):
    may_plan, real = threading.Event(), form.preview

    def held(draft):
        may_plan.wait(180)
        return real(draft)

    monkeypatch.setattr(form, "preview", held)
    Path("open.toml").write_text('[vary]\n"train.lr" = []\n')
    may_plan.set()
    async with tui() as user:
        try:
            await user.press("n")
            await user.sees("✓", "$ hsx run")
            may_plan.clear()
            await user.press("ctrl+o")
            await user.answer("Load a preset", "open.toml")
            await user.sees("Working out the plan")
            assert "✓" not in user.screen and "$ hsx run" not in user.screen
            may_plan.set()
            await user.click("Variants")
            await user.sees("✗ type a value")
            may_plan.clear()
            await user.click("values, with commas")
            await user.press("1")
            await user.sees("Working out the plan")
            assert "type a value" not in user.screen
        finally:
            may_plan.set()
