"""What the doctor, the forecast and a run's notes say of made-up GPUs."""

from types import SimpleNamespace

import pytest

from engine.experiments.forecast import Forecast
from engine.records.run import Run
from engine.runner import diagnosis
from engine.runner.device_notes import RESUMED, DeviceNotes
from engine.spec import Spec
from engine.system import devices
from hsx_tui.cli.doctor import doctor
from hsx_tui.views.plan import forecast_text
from tests.gpus.mock import Card, gpus  # noqa: F401
from tests.gpus.test_pool import T4, trained

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("capability", "driver", "suits"),
    [((8, 0), 13000, True), ((8, 0), 12020, False), ((7, 0), 13000, False)],
)
def test_the_doctor_judges_a_gpu_without_room_by_its_versions(
    gpus, monkeypatch, capsys, tmp_path, capability, driver, suits
):
    gpus.install(Card(capability=capability, free_gb=0.5), driver_cuda=driver)
    monkeypatch.setattr(diagnosis, "probe", lambda: "fp32")
    monkeypatch.setenv("COLUMNS", "60")
    doctor(runs=tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert any("cuda:0 (NVIDIA A100) was not tried" in line for line in lines)
    assert "✓ No problems found." not in lines
    assert any("`pip install" in line and "whl/cu126`" in line for line in lines) != suits


def test_a_forecast_names_the_gpu_that_it_assumes():
    text = forecast_text(SimpleNamespace(trials=3), Forecast({"a1": 3}, gpu="Tesla T4"))
    assert text.startswith("Assumes a working Tesla T4. Reuses")


def notes_after(run, hardware, *notes):
    """The run's notes, once a new coordinator has found this hardware."""
    keeper = DeviceNotes(SimpleNamespace(run=run, record=lambda event: event.apply(run)))
    gpu = next(iter(devices.present_gpus()), None)
    for found in ("", hardware, hardware):
        keeper.update(SimpleNamespace(notes=notes, describe=found.strip, gpu=lambda: gpu))
    return run.device_notes


def test_notes_that_no_longer_hold_after_a_resume_are_marked_as_past(gpus):
    run = Run(id="a", created=0, spec=Spec())
    assert notes_after(run, "CPU", "bad") == ["bad"]
    assert notes_after(run, "CPU", "bad") == ["bad"]
    assert notes_after(run, "GPU") == ["bad", RESUMED]
    assert notes_after(run, "GPU") == ["bad", RESUMED]
    assert notes_after(run, "CPU", "bad") == ["bad", RESUMED, "bad"]


@pytest.mark.parametrize(
    ("cards", "precision", "is_slow"),
    [([Card()], "fp16", False), ([T4], "bf16", True), ([], "fp16", True), ([], "fp32", False)],
)
def test_a_precision_is_called_slow_only_on_a_device_without_it(gpus, cards, precision, is_slow):
    gpus.install(*cards)
    trials = {"t": trained("old", precision)}
    run = Run(id="a", created=0, spec=Spec(), trials=trials, provenance={"device": "old"})
    [note] = notes_after(run, "new")
    assert ("may be slow" in note) == is_slow
