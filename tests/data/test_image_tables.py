"""Tables as sources, and tables of groups."""

import csv
import io
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from engine.base import limits
from engine.base.errors import BadInput
from engine.data import partition
from engine.data.group_table import read_groups
from engine.data.image_files import in_order
from engine.data.image_listing import list_source
from engine.data.sources import outline, prepare
from engine.spec import Data
from engine.spec.reading import BadSpec, load_spec

ROWS = [(f"img/{x:02}.png", ("cat", "dog")[x % 2], f"P{x // 2}") for x in range(12)]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = "path,label,group\n" + BODY


def draw(root, names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(root / name, "PNG")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("set")
    draw(root, [row[0] for row in ROWS])
    (root / "img/scan.dcm").touch()
    return root


def read(root, text, **data):
    (root / "t.csv").write_bytes(text.encode())
    return list_source(Data(source=str(root / "t.csv"), **data))


def refusal(root, text, **data):
    with pytest.raises(BadInput) as caught:
        read(root, text, **data)
    return str(caught.value).replace(f"{root}/", "")


def with_column(heading, cells, text=CLEAN):
    lines = zip(text.splitlines(), [heading, *cells], strict=False)
    return "".join(f"{line},{cell}\n" for line, cell in lines)


def assert_clean(listing, root):
    ordered = ROWS[::2] + ROWS[1::2]
    assert listing.classes == ["cat", "dog"]
    assert listing.files == {"train": [str(root / row[0]) for row in ordered]}
    assert listing.labels == {"train": [0] * 6 + [1] * 6}
    assert listing.group_numbers().tolist() == [*range(6)] * 2


@settings(max_examples=60)
@given(
    headings=st.tuples(
        st.sampled_from(["path", "File Name", "image", "IMAGE_PATH", "Image Index", "id"]),
        st.sampled_from(["label", "Class", "diagnosis", "target", "dx", "Finding Labels"]),
        st.sampled_from(["group", "PatientID", "patient_id", "SUBJECTID", "Case No."]),
    ),
    rows=st.permutations(ROWS),
    columns=st.permutations(range(4)),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    opening=st.sampled_from(["", "\ufeff", "Scans, 2nd export\n\n", "sep=;\n", "# by hand\n"]),
    path=st.sampled_from(["img/{}.png", "img\\{}.png", "./img/{}.png", "{1}/img/{0}.png", "{}"]),
    padding=st.sampled_from(["", " ", "\xa0"]),
    index=st.booleans(),
)
def test_a_table_reads_the_same_however_it_is_saved(
    root, headings, rows, columns, separator, quoting, ending, opening, path, padding, index
):
    remark = 'big; "round",\nsee | above'
    cells = [[path.format(Path(x).stem, root), label, group, remark] for x, label, group in rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    for number, row in enumerate([[*headings, "remark"], *cells]):
        writer.writerow([number or ""] * index + [padding + row[x] + padding for x in columns])
    assert_clean(read(root, opening + text.getvalue().replace("\n", ending)), root)


def test_a_table_may_be_separated_by_spaces(root):
    assert_clean(read(root, CLEAN.replace(",", "  ")), root)


def test_the_notes_say_which_columns_are_read_and_ignored(root):
    text = with_column("lesion_id", range(12), with_column("class", "x" * 12))
    assert read(root, text).notes == [
        "t.csv gives the path from 'path', the label from 'label', the group from 'group'. "
        "Ignored: 'class' and 'lesion_id'."
    ]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["10", "2", "1.0", "1", "-1", "2.0e+00"], ["-1", "1", "2", "10"]),
        (["0.5", "0.25", "3"], ["0.25", "0.5", "3"]),
        (["stage 10", "stage  2", "stage 2\0"], ["stage 2", "stage 10"]),
        (["A+", "A-", "A", "None"], ["A", "A+", "A-", "None"]),
    ],
)
def test_classes_come_in_natural_order(root, cells, classes):
    text = with_column("label", cells * 4, "path\n" + "\n".join(row[0] for row in ROWS))
    assert read(root, text).classes == classes


def test_spellings_of_one_patient_are_one_group(root):
    listing = read(root, CLEAN.replace("dog,P1", "dog,p-01").replace("dog,P2", "dog,P2 "))
    assert_clean(listing, root)
    assert "'p-01' and 'P1' are taken for one group" in listing.notes[-1]


def test_groups_with_other_numbers_stay_apart(root):
    assert_clean(read(root, CLEAN.replace("P1", "1-12").replace("P2", "11-2")), root)


@pytest.mark.parametrize("heading", ["split", "Usage"])
def test_given_splits_are_kept(root, heading):
    listing = read(root, with_column(heading, ["Testing"] * 2 + ["valid"] * 2 + ["TRAIN"] * 8))
    assert listing.files["test"] == [str(root / "img/00.png"), str(root / "img/01.png")]
    assert {k: set(x) for k, x in listing.groups.items()} == {
        "train": {"P2", "P3", "P4", "P5"},
        "val": {"P1"},
        "test": {"P0"},
    }


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN + "img/./00.png,cat,P0\n", "1 row repeating another"),
        (CLEAN.replace("cat,P5", "cat+dog,P5"), "'cat+dog' is one class of its own"),
        (CLEAN.replace("cat,P5", "cta,P5"), "may be slips: 'cta' on line 12"),
        (CLEAN.replace("img/", ""), "fits one image: '00.png' is img/00.png"),
        (CLEAN.replace("group", "Patient Age"), "There is no group column"),
    ],
)
def test_what_is_assumed_is_noted(root, text, note):
    listing = read(root, text)
    assert note in " ".join(listing.notes)
    assert len(listing.files["train"]) == 12


SPLIT = with_column("split", ["train"] * 10 + ["test"] * 2)
REFUSED = [
    ("", "t.csv: is empty"),
    ("path,label\n", "line 1: there are no rows"),
    (BODY, "line 1: there is no header"),
    ("image,MEL,NV\n00,0,1\n", "found no label among 'image', 'MEL' and 'NV'"),
    ("image,diagnosis,target\n" + BODY, "'diagnosis' and 'target' could each be the label"),
    (with_column("patient", range(12)), "'group' and 'patient' could each be the group"),
    (CLEAN.replace("group", "patient_ref"), "'patient_ref' may say whose images these are"),
    (
        with_column("patient_ref", range(12), CLEAN.replace("group", "study")),
        "'study' and 'patient_ref' could each be the group",
    ),
    (CLEAN.replace("cat,P2", "Cat,P2"), "line 6: 'Cat' is spelled 'cat' on line 2"),
    (CLEAN.replace("cat,P2", "cat|dog,P2"), "line 6: 'cat|dog' lists several labels"),
    (CLEAN.replace("cat,P2", '"cat, dog",P2'), "line 6: 'cat, dog' lists several labels"),
    (CLEAN.replace("cat,P2", "cat,dog,P2"), "line 6: has more than 3 cells"),
    (CLEAN.replace("cat,P2", "#DIV/0!,P2"), "line 6: the label is '#DIV/0!'"),
    (CLEAN.replace("cat,P2", "cat"), "line 6: the group is empty"),
    (CLEAN.replace("cat,P2", "cat,unknown"), "line 6: the group is 'unknown'"),
    (CLEAN.replace("cat,P2", "cat,1.23E+15"), "line 6: the group '1.23E+15' is a long number"),
    (with_column("note", ["a", '"b', *"cdefghijkl"]), "line 3: a quote opens here"),
    (CLEAN + 'a,"b\n' + BODY * 1000, "line 14: field larger than"),
    (CLEAN.replace("img/04.png", ""), "line 6: the path is empty"),
    (CLEAN.replace("img/04.png", "04.png"), "line 6: there is no file 04.png"),
    (CLEAN.replace("04.png", "04.PNG"), "line 6: there is no file img/04.PNG; did you mean '04.p"),
    (CLEAN.replace("img/04.png", "img"), "line 6: img is a folder"),
    (CLEAN.replace("img/04", "C:\\img\\04"), "line 6: 'C:\\img\\04.png' is not on this machine"),
    (CLEAN.replace("04.png", "scan.dcm"), "line 6: hsx does not read the format of img/scan.dcm"),
    ("id,label\n00,a\nscan,b\n", "line 3: hsx does not read the format of img/scan.dcm"),
    (CLEAN + "img/00.png,dog,P0\n", "line 14: img/00.png is on line 2 too, with another label"),
    (CLEAN + "img/00.png,cat,P1\n", "line 14: img/00.png is on line 2 too, with another group"),
    (SPLIT + "img/00.png,cat,P0,val\n", "line 14: img/00.png is on line 2 too, with another split"),
    (SPLIT.replace("dog,P5,test", "dog,P5,dev"), "line 13: 'dev' is no split"),
    (
        SPLIT.replace("dog,P5", "dog,p1"),
        "line 13: group 'P1' is in the test set here and in the training set on line 4",
    ),
    (SPLIT.replace("dog,P5", "dogs,P5"), "line 13: the test set has the class 'dogs', which"),
    (SPLIT.replace("train", "test"), "no row is in the training set"),
    (CLEAN.replace("dog", "cat"), "every label is 'cat'"),
    (with_column("label", range(12), CLEAN.replace("label", "x")), "12 different labels"),
    (re.sub(r"(cat|dog),P\d", r"\1,\1s", CLEAN), "each class is one group"),
    ("path,label" + ",x" * 60_000, "a line has over 100,000 characters"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_table_is_refused_with_its_cause(root, text, cause):
    assert cause in refusal(root, text)


def test_faults_are_listed_together_by_their_lines_in_the_file(root):
    text = "Scans\n\n" + CLEAN.replace("01.png", "x.png").replace("cat,P3", ",P3")
    lines = refusal(root, text + "".join(f"{x}.png,cat,P0\n" for x in range(30))).splitlines()
    assert lines[0].startswith("t.csv line 10: the label is empty")
    assert lines[1].startswith("t.csv line 5: there is no file img/x.png")
    assert lines[20:] == ["and 12 more; mend these to see the others"]


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    draw(tmp_path, ["images/a.png", "images/b.png", "masks/b.png"])
    assert refusal(tmp_path, "id,label\na,x\nb,y\n").startswith(
        "t.csv line 3: 'b' could be images/b.png or masks/b.png"
    )


def test_paths_may_start_above_the_table_and_write_accents_apart(tmp_path):
    draw(tmp_path, ["set/é.png", "set/b.png"])
    expected = {"train": [str(tmp_path / "set/é.png"), str(tmp_path / "set/b.png")]}
    for text in ("set/é.png,x\nset/b.png,y", "../set/e\u0301.png,x\nb.png,y"):
        assert read(tmp_path / "set", f"path,label\n{text}").files == expected


@pytest.mark.parametrize("limit", ["SEARCHED_FILES", "TABLE_CLASSES", "LABEL_ROWS"])
def test_a_table_past_a_limit_is_refused(root, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert re.search(r"(over|limit is|more than) 1\b", refusal(root, CLEAN.replace("img/", "")))


def test_a_source_that_is_no_table_is_explained(tmp_path):
    (tmp_path / "scans.xlsx").touch()
    with pytest.raises(BadSpec, match="save a spreadsheet as CSV"):
        load_spec("default", [f"data.source={tmp_path}/scans.xlsx"])
    (tmp_path / "scans.csv").touch()
    with pytest.raises(BadInput, match=r"scans\.csv holds the labels, give it as data\.source"):
        list_source(Data(source=str(tmp_path)))


def test_groups_none_ignores_the_column_and_says_so(root):
    listing = read(root, CLEAN, groups="none")
    assert listing.groups is None
    assert "No groups are taken from 'group': data.groups is \"none\"." in listing.notes


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("name,group\n", "img/{0}.png,{1}\n"),
        ("", "{0}.png;{1}\n"),
        ("Bild\tKlinik\n", "{0}\t{1}\n"),
        ("Patients\n\n", "{1},img\\{0}\n"),
        (",PatientID,age,File\n", "7,{1},50,{2}/img/{0}.png\n"),
    ],
)
def test_a_table_of_groups_replaces_the_column(root, header, row):
    rows = [row.format(Path(path).stem, group, root) for path, _, group in [*ROWS, ("z", 0, "")]]
    (root / "g.csv").write_text(header + "".join(rows))
    listing = read(root, re.sub(r"P\d", "P0", CLEAN), groups=str(root / "g.csv"))
    assert_clean(listing, root)
    assert "as they name nothing in use: 1 row" in listing.notes[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a/1,p\nb/1,q\n", "no row names /set/a/2.png"),
        ("a/1,p\n1.png,q\n2,r\n", "line 2: '1.png' could be /set/a/1.png or /set/b/1.png"),
        ("a/1,p\nb/1,\n2,r\n", "line 2: the group is empty"),
        ("a/1,p\nb/1,q\n2,r\na/2.png,s\n", "line 4: /set/a/2.png is in group 's' here and in 'r'"),
        ("a/1,p\nb/1,q\n2,P\n", "line 3: group 'P' is in the test set here and in the training"),
        ("a,b,c\n", "found no name and group among 'a', 'b' and 'c'"),
    ],
)
def test_a_bad_table_of_groups_is_refused_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "g.csv").write_text(text)
    names = ["/set/a/1.png", "/set/b/1.png", "/set/a/2.png"]
    with pytest.raises(BadInput, match=re.escape(cause)):
        read_groups(path, names, ["train", "train", "test"], Path("/set"))


def test_videos_are_named_with_or_without_folder_and_suffix(tmp_path):
    (path := tmp_path / "g.csv").write_text("subject,video\n1,videos/b.mp4\n2.0,a.1\n2,c.avi\n")
    assert read_groups(path, ["a.1", "b", "c"], ["train"] * 3)[0] == ["2", "1", "2"]


def test_a_prepared_table_keeps_each_patient_in_one_split(root):
    listing = read(root, CLEAN)
    spec = load_spec("default", [f"data.source={root}/t.csv", "data.size=8", "data.folds=3"])
    prepared = prepare(spec, lambda *_: None)
    assert prepared.examples.names == in_order(listing.files)
    for roles in prepared.partition.roles:
        assert len(set(zip(prepared.examples.groups, roles, strict=True))) == 6


def test_folds_stay_stratified_when_only_a_sample_of_labels_is_judged(monkeypatch):
    monkeypatch.setattr(partition, "ENOUGH_LABELS", 1_000)
    labels = np.random.default_rng(0).choice(3, 10_000, p=[0.8, 0.19, 0.01])
    groups, samples = np.arange(10_000) // 5, partition.Samples(labels, np.arange(10_000))
    given = np.zeros(10_000, np.int8)
    for roles in partition.make_partition(given, samples, groups, Data(folds=2)).roles:
        assert not np.ptp(roles.reshape(-1, 5), axis=1).any()
        shares = np.bincount(labels[roles == partition.TEST]) / np.bincount(labels)
        assert shares == pytest.approx(0.5, abs=0.03)


def test_the_manuals_examples_are_planned(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    for name, text in re.findall(r"`(\w+\.csv)`, beside .*\n\n```csv\n([^`]*)", page):
        (tmp_path / name).write_text(text)
    draw(tmp_path, [f"scans/0{x}.png" for x in range(1, 7)])
    draw(tmp_path, [f"photos/{('dog', 'cat')[x % 2]}/0{x}.png" for x in range(1, 7)])
    monkeypatch.chdir(tmp_path)
    commands = [shlex.split(line) for line in re.findall(r"^hsx run .*", page, re.MULTILINE)]
    plans = [outline(load_spec(words[2], words[4:-1:2])) for words in commands]
    assert [(x.files, x.folds) for x in plans] == [({"train": 6}, n) for n in (1, 3, 1)]
