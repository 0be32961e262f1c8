"""After a deliberate change: pytest tests/tui/test_snapshots.py --snapshot-update"""

import pytest

from hsx_tui.app import HsxApp

SCREENS = {
    "runs": (None, [], "3 runs"),
    "study": ("a0000001", [], "No variant"),
    "phases": ("b0000002", [], "smoothed"),
    "search": ("c0000003", [], "fittest"),
    "study_form": (None, ["n"], "6 to 20 trials"),
    "variants_form": (None, ["n", "pagedown"], "6 to 20 trials"),
    "search_form": (None, ["N"], "generations."),
}


@pytest.mark.parametrize("name", SCREENS)
def test_the_main_screens_look_as_they_did(snap_compare, records, runs, user_of, name):
    records.study(), records.phases(), records.search()
    run_id, keys, last_to_appear = SCREENS[name]

    async def settle(pilot):
        user = user_of(pilot)
        meter = "" if name in ("phases", "search") else "cpu 50%"  # Their tabs fill the line.
        await user.sees(meter)
        await user.press(*keys)
        await user.sees(last_to_appear, "" if keys else meter)

    assert snap_compare(HsxApp(runs, run_id), run_before=settle)
