import shutil

TINY = [
    "seeds=1",
    "workers=1",
    "model.name=x3d_xs",
    "variants=",
    "data.size=16",
    "train.epochs=1",
    "train.precision=fp32",
    "train.rewrites=false",
    "swap.cells=last/b",
    "phases.fps=0.5",
    "phases.clip_length=4",
    "phases.clips_per_epoch=16",
]
OPTIONS = [part for setting in TINY for part in ("--set", setting)]


def test_a_video_study_can_be_shown_from_its_record_alone(hsx, runs):
    run = hsx.json("run", "demo-phases", "--headless", *OPTIONS)
    assert [variant["name"] for variant in run["variants"]] == ["baseline", "hardswish@last/b"]

    shutil.rmtree(runs / run["id"] / "trials")
    (runs / run["id"] / "events.jsonl").unlink()
    shown = hsx("show", "last").stdout
    for part in ("w=32", "64s", "F1@50", "Hole 6", "synthetic test videos", "truth    A"):
        assert part in shown


def test_x3d_has_the_sites_of_its_definition(hsx):
    sites = hsx.json("sites", "x3d_m")
    bands = [site["band"] for site in sites]
    counts = {"a": 26, "b": 26, "out": 26, "se": 15, "stem": 1, "head": 2}
    assert {band: bands.count(band) for band in bands} == counts
    assert {site["activation"] for site in sites if site["band"] == "b"} == {"swish"}
    groups = [site["group"] for site in sites if site["band"] == "a"]
    assert groups == ["first"] * 3 + ["middle"] * 16 + ["last"] * 7
