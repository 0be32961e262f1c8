import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.base.errors import BadInput
from engine.data import remembered_outline
from engine.data.sources import outline
from engine.experiments.plan import make_plan
from engine.spec import Spec
from engine.spec.presets import preset_paths
from engine.spec.reading import build_spec, load_spec
from hsx_tui.completion import completions
from hsx_tui.draft import Draft, preview
from hsx_tui.panes.form.network_map import ticked_cells, write_cells

CELLS = st.tuples(st.sampled_from(["first", "middle", "all"]), st.sampled_from(["", "a", "out"]))


@pytest.mark.parametrize("preset", preset_paths())
def test_a_preset_passes_through_a_draft_unchanged(preset):
    draft = Draft.read(preset)
    try:
        spec = load_spec(preset)
    except BadInput as error:  # It names a folder that the user has to supply.
        assert preview(draft).problems == error.problems
    else:
        assert draft.spec() == spec


@given(st.lists(CELLS, unique=True, min_size=1))
def test_the_spec_asks_for_exactly_the_ticked_cells(cells):
    draft = Draft.new("study")
    write_cells(draft, cells)
    swap = draft.spec().swap
    product = [f"{group}/{band}" for group in swap.groups for band in swap.bands] or swap.groups
    assert sorted(swap.cells or product) == sorted("/".join(cell).rstrip("/") for cell in cells)
    assert sorted(ticked_cells(draft)) == sorted(cells)


def test_a_clone_keeps_what_the_user_chose_and_frees_what_hsx_chose():
    ran = make_plan(build_spec({"kind": "search", "train": {"crop": 3}})).spec
    assert ran.data.size == 8
    clone = Draft.of_run(ran).spec()
    assert (clone.data.size, clone.train.flip, clone.train.crop) == (None, None, 3)


def test_a_faulty_value_loads_to_be_mended_but_an_unknown_key_is_refused(tmp_path):
    path = tmp_path / "spec.toml"
    path.write_text("[train]\nepochs = -1")
    assert list(preview(Draft.read(str(path))).problems) == ["train.epochs"]
    path.write_text("[train]\nepoks = 1")
    with pytest.raises(BadInput, match="epochs"):
        Draft.read(str(path))


def test_completion_offers_names_then_paths_and_hides_dot_files(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("data/a.toml", "data/.hidden", "dog.py"):
        (tmp_path / name).touch()
    assert completions("d", ["digits", "needle"], paths=True) == ["digits", "data/", "dog.py"]
    assert completions("data/", paths=True) == ["data/a.toml"]
    assert completions("~nobody-at-all/\0", paths=True) == []


def test_a_large_table_is_read_again_only_when_it_or_its_split_changes(tmp_path, monkeypatch):
    table, digits, readings = tmp_path / "scans.csv", outline(Spec()), []
    monkeypatch.setattr(
        remembered_outline, "_outline_apart", lambda x: readings.append(x) or digits
    )

    def shape(**data):
        return remembered_outline.remembered_outline(
            Spec(data={"source": str(table), **data})
        ).shape

    table.write_text("a.png,normal\n" * 100_000)
    assert (shape(), shape(size=[8, 24], fit="pad"), len(readings)) == ([3, 8, 8], [3, 8, 24], 1)
    shape(folds=5)
    table.write_text("a.png,rare\n" * 100_000)
    shape(folds=5)
    assert len(readings) == 3
