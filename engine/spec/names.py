"""The built-in names that a spec can use, and the checks that need no torch."""

import os
import re
from difflib import get_close_matches
from pathlib import Path

from pydantic import ValidationInfo

from engine.base.errors import suggest
from engine.spec.base import checks_files, one_of
from engine.spec.paths import LIBRARY_PREFIXES, require_file

SOURCES = ("digits", "needle", "cifar10", "cifar100")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".mat", ".pkl", ".h5", ".hdf5", ".safetensors")
LABEL_FOLDERS = ("labels", "groundTruth", "groundtruth", "ground_truth")
IMAGE_MODELS = ("resnet18", "resnet18_cifar")
VIDEO_MODELS = ("x3d_xs", "x3d_s", "x3d_m", "x3d_l")
TCN = "tcn"
MODELS = (*IMAGE_MODELS, *VIDEO_MODELS, TCN)
USUAL_BACKBONE = "resnet18"
BACKBONES = ("none", USUAL_BACKBONE)
WEIGHTS = ("none", "pretrained")
GROUPS = ("initial", "first", "middle", "last", "head", "all")
METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "auc", "top5", "log_loss",
           "accuracy_per_video", "edit", "f1_10", "f1_10_per_video", "f1_25", "f1_25_per_video",
           "f1_50", "f1_50_per_video", "precision", "recall", "jaccard", "phase_f1",
           "boundary_error", "duration_error", "boundary_error_frames",
           "duration_error_frames")  # fmt: skip
GATE = "gate"
BANDS = ("stem", "a", "b", "c", "se", "out", "other", "head", GATE)


def is_video_source(source: str) -> bool:
    return source == "needle" or holds(source, "videos") or holds(source, "features")


def holds(source: str, folder: str) -> bool:
    if source in SOURCES or not (Path(source) / folder).is_dir():
        return False
    try:
        return folder != "features" or _has_features(Path(source))
    except OSError:  # Reading the source will name the cause.
        return True


def _has_features(root: Path) -> bool:
    """Tell videos' `features/` from an image set's class or stray folder of that name."""
    folders = {x.name for x in root.iterdir() if not x.name.startswith((".", "__")) and x.is_dir()}
    if "videos" not in folders:
        if folders.intersection(LABEL_FOLDERS[1:]):
            return True
        others = folders - {"features", "splits"}
        if others and ("labels" not in others or "train" in others):
            return False
    return any(path.suffix.lower() in ARRAY_SUFFIXES for path in (root / "features").iterdir())


def is_table_source(source: str) -> bool:
    return source.lower().endswith(TABLE_SUFFIXES) and not Path(source).is_dir()


def check_source(source: str, info: ValidationInfo) -> str:
    if source.lower() in SOURCES:
        return source.lower()
    if not checks_files(info):
        return source
    if not source.startswith("/"):
        raise ValueError(f"'{source}' is no built-in set or folder; {suggest(source, SOURCES)}")
    if not os.path.exists(source):  # noqa: PTH110 - never raises, even for a huge name
        raise ValueError(f"there is no {'file' if Path(source).suffix else 'folder'} {source}")
    if not Path(source).is_dir() and not is_table_source(source):
        raise ValueError(
            f"{source} is neither a folder nor a table ({', '.join(TABLE_SUFFIXES)}); save a "
            "spreadsheet as CSV UTF-8, and unpack an archive"
        )
    return source


def check_groups(groups: str, info: ValidationInfo) -> str:
    if groups.lower() == "none":
        return "none"
    if checks_files(info) and "/" not in groups:
        raise ValueError(
            f"there is no file {groups}; to use a column of the source table, head it 'group' or "
            "'patient' and leave data.groups out"
        )
    if checks_files(info):
        require_file(groups)
    return groups


def check_model(name: str, info: ValidationInfo) -> str:
    if name in info.data.get("genomes", ()) or name.startswith(LIBRARY_PREFIXES):
        return name
    if name.lower().endswith(".json") or ".py:" in name:
        if checks_files(info):
            require_file(name)
        return name
    if name.endswith(".py"):
        raise ValueError(f"name the function that builds the network, as in {name}:build")
    return one_of("model", MODELS)(name.replace("-", "_"))


def check_backbone(name: str, info: ValidationInfo) -> str:
    """Any other text may name a run, which only the plan can tell."""
    if name.lower().endswith((".py", ".json")) or ".py:" in name:
        return check_model(name, info)
    plain = name.lower().replace("-", "_")
    return plain if plain in (*BACKBONES, *MODELS) else name


def check_weights(weights: str, info: ValidationInfo) -> str:
    if not weights.startswith("/"):
        return one_of("weights", WEIGHTS)(weights)
    if checks_files(info):
        require_file(weights)
    return weights


def check_group(group: str, info: ValidationInfo) -> str:
    """Catch misspelt groups. Any other text may name sites, which only the network can tell."""
    defined = info.data.get("define", {})
    if group in defined:
        return group
    if group.lower() in GROUPS or re.fullmatch(r"stage\d+", group.lower()):
        return group.lower()
    if group.isalpha() and get_close_matches(group.lower(), [*GROUPS, *defined], cutoff=0.7):
        raise ValueError(f"unknown group '{group}'; {suggest(group, [*GROUPS, *defined])}")
    return group


def check_device(device: str) -> str:
    plain = device.lower().replace(" ", "")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+(,\d+)*)?", plain):
        hint = suggest(device, ["auto", "cpu", "cuda", "cuda:0", "cuda:0,1"])
        raise ValueError(f"unknown device '{device}'; {hint}")
    return plain
