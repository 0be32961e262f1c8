from pathlib import Path

from engine.spec.reference import reference


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs/spec.md"
    assert page.read_text(encoding="utf-8") == reference(), "run `make docs`"
