"""From `model.backbone` to the frozen network that gives a temporal one its features."""

from engine.base.errors import BadInput, suggest
from engine.base.text import counted
from engine.data.labels.notes import some
from engine.data.sources import Outline
from engine.models.inspection import inspect_backbone
from engine.models.pretrained import IMAGENET, has_pretrained, normalisation_of
from engine.records.examples import read_examples
from engine.records.network import Backbone, Network
from engine.records.selection import default_trial
from engine.spec import Spec
from engine.spec.names import IMAGE_MODELS, USUAL_BACKBONE, VIDEO_MODELS
from engine.store.folder import RunFolder, runs_root
from engine.store.reading import load_run
from engine.training.jobs import WEIGHTS

ANY_CLASSES = 2
"""A backbone's classifier is never used, so its number of classes does not matter."""


def plan_backbone(spec: Spec, network: Network, shape: list[int]) -> tuple[Backbone, int]:
    """Return the backbone and its number of features.

    `network` is what its name stands for unless that is a run's, and `shape` that of the clips.
    """
    name = network.model
    if folder := run_folder(spec):
        return inspect_backbone(_trained_by(folder))
    weights = "pretrained" if has_pretrained(name) else "none"
    network.normalisation, network.head = normalisation_of(weights, name) or IMAGENET, "frame"
    backbone = Backbone(
        network=network, weights=weights, classes=ANY_CLASSES, shape=[3, *shape[-2:]]
    )
    if name in VIDEO_MODELS:
        backbone.shape, backbone.stride = shape, spec.phases.clip_stride
    return inspect_backbone(backbone)


def run_folder(spec: Spec) -> RunFolder | None:
    """The run that the backbone names by its folder or its id, or None if it names a network."""
    backbone = spec.model.backbone or "none"
    is_named = backbone in ("none", *IMAGE_MODELS, *spec.model.genomes) or has_pretrained(backbone)
    if is_named or ".py:" in backbone or backbone.lower().endswith(".json"):
        return None
    if (folder := RunFolder(runs_root() / backbone)).database.is_file():
        return folder
    raise BadInput(
        f"model.backbone: '{backbone}' is neither an image network nor the folder of a run; "
        + suggest(backbone, [USUAL_BACKBONE, "torchvision/NAME", "timm/NAME", "nets.py:build"])
    )


def refuse_seen_videos(spec: Spec, data: Outline) -> None:
    """Refuse a backbone that has learnt from the videos that the spec validates or tests on.

    Videos are known by their content, and by their names in sets that share their place or a phase.
    """
    if data.videos is None or (folder := run_folder(spec)) is None:
        return
    run, index = load_run(folder), data.videos
    assert run.data
    if not run.spec.is_video:
        return
    known = read_examples(folder.examples)
    by_content = dict(zip(known.samples or (), known.names or (), strict=False))
    is_related = run.spec.data.source == spec.data.source or {*run.data.classes} & {*index.phases}
    earlier_names = {
        video.name: video.name
        for video in index.videos
        if is_related and (not known.names or video.name in known.names)
    }
    for video, file in zip(index.videos, index.video_files, strict=False):
        if name := by_content.get(file.sample_digest()):
            earlier_names[video.name] = name
    # With folds, every video but a given validation set's has trained some fold.
    held_out = {
        k: x.split for k, x in run.videos.items() if run.data.folds == 1 or x.split == "val"
    }
    for split, allowed in (("test", ["test"]), ("val", ["val", "test"])):
        names = [video.name for video in index.of_split(split) if video.name in earlier_names]
        seen = [name for name in names if held_out.get(earlier_names[name]) not in allowed]
        if seen:
            raise BadInput(
                f"model.backbone: run {run.id} trained or validated on "
                f"{counted(len(seen), 'video')} that this run holds out as {split} ({some(seen)}), "
                "so the scores would measure memory; give both runs one and the same split"
            )


def _trained_by(folder: RunFolder) -> Backbone:
    """The network that `predict` would use of that run."""
    run = load_run(folder)
    trial = default_trial(run)
    if not (trial and run.data and (weights := folder.trial(trial.id) / WEIGHTS).is_file()):
        raise BadInput(f"model.backbone: run {run.id} holds no trained weights")
    variant = run.variants[trial.variant]
    if variant.network.features:
        raise BadInput(
            f"model.backbone: run {run.id} trained a temporal network, which sees no frames"
        )
    seen = trial.config.input if trial.config else run.data
    statistics = None if trial.config else variant.network.normalisation
    network = variant.network.relocated(run.copies_in(folder.path))
    network.normalisation = statistics or (seen.mean, seen.std)
    network.head = network.head if network.is_foreign else "frame"
    return Backbone(
        network=network,
        weights=str(weights),
        classes=len(run.data.classes),
        shape=seen.shape,
        stride=run.spec_of(variant).phases.clip_stride,
        run=run.id,
    )
