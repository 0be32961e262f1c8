"""Real studies with automatic seeds, tuning and variants of the input."""

import shutil

import pytest
from safetensors.numpy import load_file

import hsx as api
from engine.store.index import find_run
from engine.store.reading import Follower
from tests.runner.observing import scores, until
from tests.runner.test_runs import coordinator_of

SPEC = """
max_seeds = 6
margin = 35
device = "cpu"
reuse = false
data.source = "pets"
model = { name = "tiny", genomes.tiny = [{ type = "Conv", filters = 4, batch_norm = true }] }
train = { epochs = 4, batch_size = 16, precision = "fp32" }
swap.to = "prelu"
vary.data.size = [6]
tune.train.lr = [0.002, 0.02]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, make_images):
    folder = tmp_path_factory.mktemp("adaptive")
    for seed, split in enumerate(["train", "val", "test"]):
        make_images(folder / "pets" / split, ("a", "b", "c", "d"), each=25, seed=seed)
    (folder / "s.toml").write_text(SPEC)
    return folder


@pytest.fixture(scope="module")
def plain(project):
    return api.run(project / "s.toml", {"workers": 2}, runs=project / "runs")


def verdicts(document):
    return [(x["verdict"], x["interval"], x["tuning"]["chosen"]) for x in document["variants"]]


def test_a_killed_study_resumes_to_the_same_trials_and_verdicts(hsx, project, plain, runs):
    expected = plain.results()
    assert len(expected["variants"][0]["trials"]) > 3
    assert expected["variants"][1]["covers"] == "seeds and test set"

    hsx("run", project / "s.toml", "--set", "workers=1", "--detach")
    follower = Follower(find_run(runs, "last"))
    coordinator = coordinator_of(follower.folder)
    until(lambda: follower.poll() and "v0-seed3" in follower.run.trials)
    coordinator.kill()
    until(lambda: not follower.folder.is_alive())
    resumed = hsx.json("resume", "last")
    assert (scores(resumed), verdicts(resumed)) == (scores(expected), verdicts(expected))


def test_other_test_labels_change_no_choice(project, plain, tmp_path):
    moved = shutil.copytree(project, tmp_path / "moved", ignore=shutil.ignore_patterns("runs"))
    for old, new in (("a", "swap"), ("b", "a"), ("swap", "b")):
        (moved / "pets/test" / old).rename(moved / "pets/test" / new)
    both = plain, api.run(moved / "s.toml")
    choices, weights = [], []
    for number, run in enumerate(both):
        found = run.results()
        epochs = [[trial["best_epoch"] for trial in x["trials"][:3]] for x in found["variants"]]
        choices.append((found["chosen"], epochs, [x["tuning"] for x in found["variants"]]))
        run.export(tmp_path / f"{number}.safetensors")
        weights.append(
            {k: x.tobytes() for k, x in load_file(tmp_path / f"{number}.safetensors").items()}
        )
    assert scores(both[0].results()) != scores(both[1].results())
    assert choices[0] == choices[1]
    assert weights[0] == weights[1]


def test_a_variant_of_the_input_predicts_at_its_own_size(project, plain):
    trial = plain.results()["variants"][2]["trials"][0]
    trained = plain.load_model("data.size=6")
    assert trial["config"]["input"]["shape"] == trained.shape == [3, 6, 6]
    assert trained.preprocess([project / "pets/test/a/0.png"]).shape == (1, 3, 6, 6)


def test_resume_gives_all_variants_more_seeds_and_keeps_the_exported_network(hsx, plain, runs):
    shutil.copytree(plain.path, runs / plain.id)
    assert "must be 6 or more" in hsx("resume", "last", "--max-seeds", 5, status=2).stderr
    resumed = hsx.json("resume", "last", "--seeds", 7)
    assert [len(each["trials"]) for each in resumed["variants"]] == [7] * 3
    assert resumed["chosen"] == plain.results()["chosen"]
    assert api.open_run().load_model().classes == list("abcd")
