import shlex
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.base.errors import BadInput
from engine.spec import Spec
from engine.spec.fields import settings
from engine.spec.presets import preset_paths
from engine.spec.reading import BadSpec, build_spec, load_spec
from engine.spec.writing import to_command, to_toml


def problems(*assignments):
    with pytest.raises(BadSpec) as caught:
        load_spec("demo", assignments)
    return caught.value.problems


def test_all_errors_come_at_once_and_each_suggests_the_near_name():
    found = problems(
        "train.epoch=3",
        "batch_size=8",
        "model.name=resnet81",
        "swap.to=hardswsh",
        "swap.groups=midle",
        "data.source=cifr10",
        "train.optimizer=adamww",
        "seeds=0",
    )
    assert "'epochs'" in found["train.epoch"]
    assert "'train.batch_size'" in found["batch_size"]
    assert "'resnet18'" in found["model.name"]
    assert "'hardswish'" in found["swap.to"]
    assert "'middle'" in found["swap.groups"]
    assert "'cifar10'" in found["data.source"]
    assert "'adamw'" in found["train.optimizer"]
    assert "1" in found["seeds"]


@pytest.mark.parametrize(
    "text", ["Hard-Swish,SiLU", '["hard_swish", "swish"]', "[hswish, silu, Swish]"]
)
def test_lists_and_usual_spellings_need_no_quotes(text):
    assert load_spec("demo", [f"swap.to={text}"]).swap.to == ["hardswish", "swish"]


def test_emptying_the_activations_leaves_the_baseline_alone():
    assert load_spec("demo", ["swap.to="]).swap == Spec().swap


def test_auto_hands_a_setting_back_to_hsx():
    assert load_spec("demo", ["train.batch_size=auto"]).train.batch_size is None


def test_paths_are_relative_to_their_file_but_those_of_set_to_the_working_folder(
    tmp_path, monkeypatch
):
    (tmp_path / "project/photos").mkdir(parents=True)
    (tmp_path / "project/spec.toml").write_text('[data]\nsource = "photos"')
    (tmp_path / "nets.py").touch()
    monkeypatch.chdir(tmp_path)
    spec = load_spec("project/spec.toml", ["model.name=nets.py:build"])
    assert spec.data.source == str(tmp_path / "project/photos")
    assert spec.model.name == f"{tmp_path}/nets.py:build"
    assert spec.name == "spec"


def test_a_file_saved_on_windows_reads_like_any_other(tmp_path):
    path = tmp_path / "a.toml"
    path.write_bytes(b'\xef\xbb\xbfseeds = 7\r\n\r\n[train]\r\noptimizer = "AdamW"\r\n')
    spec = load_spec(path)
    assert (spec.seeds, spec.train.optimizer) == (7, "adamw")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"seeds = ", "not valid TOML"),
        ("name = 'é'".encode("utf-16"), "not UTF-8"),
        (b"#" * 1_000_001, "over the limit"),
        (b"a = " + b"[" * 5000 + b"]" * 5000, "nests deeper"),
        (b"[train]\nlr = nan", "finite"),
        (b"train = 3", "should be a table"),
        (b"[train]\ncrop = true", "should be a number"),
        (b'[swap]\ngroups = ["last"]', "not what to"),
        (b'kind = "search"\n[swap]\nto = "gelu"', "no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        load_spec(tmp_path / "a.toml")


@pytest.mark.parametrize("preset", preset_paths())
def test_every_preset_is_the_same_after_printing_it_with_comments(preset):
    spec = Spec.model_validate(tomllib.loads(preset_paths()[preset].read_text()))
    assert Spec.model_validate(tomllib.loads(to_toml(spec, commented=True))) == spec


@given(name=st.text(), lr=st.floats(1e-9, 10), flip=st.sampled_from([None, True, False]))
def test_the_written_file_and_the_equivalent_command_give_the_same_spec(name, lr, flip):
    swap = {"to": ["gelu", "mish"], "groups": ["layer[12].*", "last"], "define": {"a b": ["x,y"]}}
    spec = build_spec({"name": name, "train": {"lr": lr, "flip": flip}, "swap": swap})
    assert build_spec(tomllib.loads(to_toml(spec))) == spec
    _, _, preset, *options = shlex.split(to_command(spec))
    assert load_spec(preset, options[1::2]) == spec


def test_every_setting_has_help():
    assert all(setting.help.endswith(".") for setting in settings().values())


@pytest.mark.parametrize(
    ("table", "written"),
    [
        ({"vary": {"train.lr": [0.01, 0.1]}}, "vary.train.lr=0.01,0.1"),
        ({"variants": {"a": {"train.optimizer": "adamw"}}}, "variants.a.train.optimizer=adamw"),
        ({"labels": {"baseline": "ReLU, plain"}}, "labels.baseline=ReLU, plain"),
        ({"labels": {"train.lr=0.1": "Fast"}}, 'labels={"train.lr=0.1" = "Fast"}'),
        ({"labels": {'a"b': "Fast"}}, 'labels={"a\\"b" = "Fast"}'),
    ],
)
def test_the_command_has_a_tables_entries_where_they_read_back(table, written):
    spec = build_spec({"name": "x"} | table)
    assignments = shlex.split(to_command(spec))[4::2]
    assert written in assignments
    assert load_spec("default", assignments) == spec
