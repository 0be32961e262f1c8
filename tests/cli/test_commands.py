import os

import pytest

from engine.spec.presets import preset_paths
from engine.spec.reading import load_spec


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["ls"], ["presets", "demo"], ["run", "--dry-run"], ["sites", "resnet18"]],
)
def test_the_command_itself_never_imports_torch_or_textual(hsx, arguments):
    imports = hsx(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"torch", "textual"}


def test_bad_input_gives_status_2_with_every_error_and_makes_no_run(hsx, runs):
    done = hsx("run", "--set", "train.epoch=1", "--set", "swap.to=[bold]", "--headless", status=2)
    assert "did you mean 'epochs'" in done.stderr
    assert "'bold'" in done.stderr
    assert done.stdout == ""
    assert not runs.exists()


def test_the_plan_names_variants_sites_and_trials(hsx, runs):
    plan = hsx.json("run", "demo", "--set", "swap.groups=initial", "--set", "seeds=7", "--dry-run")
    [_, variant] = plan["variants"]
    assert (variant["name"], variant["sites"]) == ("hardswish@initial", ["relu"])
    assert plan["trials"] == 14
    assert not runs.exists()


def test_sites_are_listed_with_the_keys_that_scripts_read(hsx):
    assert hsx.json("sites", "ResNet18")[-1] == {
        "name": "layer4.1.relu#2",
        "group": "last",
        "stage": 4,
        "band": "out",
        "activation": "relu",
    }


def test_a_printed_preset_is_a_spec_that_says_the_same(hsx, tmp_path):
    assert [preset["name"] for preset in hsx.json("presets")] == list(preset_paths())
    (tmp_path / "mine.toml").write_text(hsx("presets", "demo").stdout)
    assert load_spec(tmp_path / "mine.toml") == load_spec("demo")
