import shlex
import tomllib

import pytest

from engine.spec import Spec
from engine.spec.reading import BadSpec, build_spec, load_spec
from engine.spec.writing import to_command, to_toml
from hsx_tui.draft import Draft


@pytest.mark.parametrize(
    ("text", "size"),
    [("96", 96), ("96,48", [96, 48]), ("[96, 48]", [96, 48]), ("[64, 64]", 64), ("auto", None)],
)
def test_a_size_is_a_number_or_a_height_and_a_width(text, size):
    assert build_spec({}, {"data.size": text}).data.size == size


@pytest.mark.parametrize("text", ["3", "[96, 4096]", "[3, 96, 48]", "96x48", "true", "9.5", "[]"])
def test_any_other_size_is_refused(text):
    with pytest.raises(BadSpec, match=r"data.size: (each side )?should be"):
        build_spec({}, {"data.size": text})


@pytest.mark.parametrize("sizes", [[[96, 48]], [96, 48], [[96, 48], 32, [8, 16]]])
@pytest.mark.parametrize("folds", [5, "groups"])
def test_the_settings_of_the_data_survive_a_file_a_command_and_the_form(tmp_path, sizes, folds):
    (tmp_path / "patients.csv").touch()
    (tmp_path / "a.toml").write_text(
        f"""metric = "auc"
        data = {{ size = [12, 36], fit = "pad", folds = {folds!r}, groups = "patients.csv" }}
        vary = {{ "data.size" = {sizes}, "data.fit" = ["crop"] }}
        variants.tall.data.size = [36, 12]"""
    )
    spec = load_spec(tmp_path / "a.toml")
    assert (spec.data.groups, spec.vary["data.size"]) == (str(tmp_path / "patients.csv"), sizes)
    assert build_spec(tomllib.loads(to_toml(spec))) == spec
    assert load_spec("default", shlex.split(to_command(spec))[4::2]) == spec
    assert Draft.of(spec).spec() == spec


@pytest.mark.parametrize(("fps", "fit"), [(None, "crop"), (5.0, "stretch")])
def test_a_stored_spec_without_a_fit_cropped_images_and_stretched_frames(fps, fit):
    stored = Spec().model_dump()
    stored["phases"]["fps"] = fps
    del stored["data"]["fit"]
    spec = Spec.model_validate(stored, context={"outdated": []})
    assert f'fit = "{fit}"' in to_toml(spec)
