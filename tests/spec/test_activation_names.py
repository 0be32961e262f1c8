from pathlib import Path

import pytest

from engine.base.errors import BadInput
from engine.genomes.activations import canonical, label_of
from engine.spec.lists import split_list
from engine.spec.paths import file_of, relocated, short_name
from engine.spec.reading import load_spec
from engine.spec.writing import to_toml

AWKWARD = "Mine(1.5,text='a/../b.py:c, (d')"


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("LeakyReLU(negative_slope=0.2)", "leakyrelu(0.2)"),
        ("leaky_relu (2e-1,)", "leakyrelu(0.2)"),
        ("leakyrelu(0.01)", "leakyrelu"),
        ("ELU(alpha=2.0)", "elu(2)"),
        ("elu(1)", "elu"),
        ("ReLU()", "relu"),
        ('gelu(approximate="tanh")', "gelu('tanh')"),
        ("PReLU(1, 0.25)", "prelu"),
        ("prelu(1, 0.1)", "prelu(init=0.1)"),
        ("prelu(init=0.1, num_parameters=channels)", "prelu(channels,init=0.1)"),
        ("acts.py:Mine()", "acts.py:Mine"),
        ('acts.py:Mine( channels, b = "x", a=-1e-3)', "acts.py:Mine(channels,a=-0.001,b='x')"),
    ],
)
def test_equal_activations_have_one_spelling(spelling, name):
    assert canonical(spelling) == canonical(name) == name


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("leakyrleu(0.2)", "unknown activation 'leakyrleu'; did you mean 'leakyrelu'"),
        ("relu(0.2)", "relu takes no arguments"),
        ("leakyrelu(slope=0.2)", "takes only negative_slope"),
        ("leakyrelu(0.2, negative_slope=0.3)", "given twice"),
        ("leakyrelu('0.2')", "should be a number"),
        ("leakyrelu(True)", "should be a number"),
        ("leakyrelu(channels)", "should be a number, not channels"),
        ("leakyrelu(1e999)", "finite number"),
        ("leakyrelu(0.2", "cannot be read"),
        ("leakyrelu(0.2)(1)", "cannot be read"),
        ("prelu(0.1)", "1 or channels, not 0.1; the first slope is set by init"),
        ("gelu('fast')", "'none' or 'tanh'"),
        ("acts.py:Mine(len('ab'))", "must be a finite number"),
        ("acts.py:Mine(channels // 2)", "must be a finite number"),
        ("acts.py:Mine(a=1, a=2)", "each argument once"),
        ("acts.py:Mine(**{'a': 1})", "each argument once"),
        ("acts.py", "as in acts.py:MyAct"),
    ],
)
def test_wrong_arguments_are_refused_when_the_spec_is_read(spelling, cause):
    with pytest.raises(BadInput, match=cause):
        load_spec("default", [f'swap.to=["{spelling}"]'])


def test_arguments_are_no_part_of_the_path(tmp_path):
    folder = tmp_path / "work (old)"
    folder.mkdir()
    (code := folder / "acts.py").touch()
    names = f'["LeakyReLU(0.2)", "leakyrelu(.2)", "acts.py:{AWKWARD}"]'
    (file := folder / "spec.toml").write_text(
        f"swap.to = {names}\nmodel.activations.first = 'elu(0.5)'"
    )
    spec = load_spec(file)
    leaky, mine = spec.swap.to
    assert (leaky, mine) == ("leakyrelu(0.2)", f"{code}:{AWKWARD}")
    assert spec.model.activations == {"first": "elu(0.5)"}
    assert spec.code_files == [file_of(mine)] == [code]
    assert short_name(mine) == f"acts.py:{AWKWARD}"
    assert (label_of(leaky), label_of(mine)) == (leaky, AWKWARD)
    assert relocated(mine, {str(code): Path("/copy/acts.py")}) == f"/copy/acts.py:{AWKWARD}"
    file.write_text(to_toml(spec))
    assert load_spec(file) == spec


def test_a_data_folder_with_brackets_in_its_name_is_still_a_path(tmp_path):
    (tmp_path / "scans(v1.2)").mkdir()
    (file := tmp_path / "spec.toml").write_text("data.source = 'scans(v1.2)'")
    assert load_spec(file).data.source == str(tmp_path / "scans(v1.2)")


@pytest.mark.parametrize(
    "items",
    [
        [],
        ["gelu", "acts.py:Mine(a=1,b=[2,3])", "prelu"],
        [f"acts.py:{AWKWARD}", "relu"],
        [r"acts.py:Mine('\'),', '\\')", "relu"],
        ["bob's/acts.py:Mine", "relu"],
    ],
)
def test_a_typed_list_splits_only_outside_brackets(items):
    assert split_list(",".join(items)) == split_list(" , ".join(items) + ",") == items
