"""Faults that lie between two settings, or a setting and the data, each of which is fine alone."""

from pathlib import Path

from engine.base.errors import BadInput
from engine.data.sources import Outline
from engine.experiments.study.variants import Variation
from engine.models.pretrained import has_pretrained
from engine.records.metrics import METRICS
from engine.spec import Model, Spec
from engine.spec.names import TCN, VIDEO_MODELS, holds, is_video_source
from engine.spec.reading import BadSpec
from engine.spec.runtimes import INT8


def check_metric(spec: Spec, data: Outline) -> None:
    metric, source = METRICS[spec.metric], spec.data.source
    if metric.needs_video and not spec.is_video:
        raise BadSpec({"metric": f"{metric.name} scores video, but {source} holds images"})
    if metric.needs_seconds and data.videos and not data.videos.rate_is_known:
        problem = f"{metric.name} is in seconds, but {source} has no frame rate"
        raise BadSpec({"metric": f"{problem}; set phases.folder_fps, or use {metric.name}_frames"})
    if data.classes < metric.fewest_classes:
        problem = f"{metric.name} is always 100% on the {data.classes} classes of {source}"
        raise BadSpec({"metric": problem})


def check_variation(variation: Variation, base: Spec) -> None:
    if variation.spec.reads_features != base.reads_features:
        raise BadInput(
            f"variant {variation.name}: a run reads either features/ or videos/, so its variants "
            "cannot mix them; start another run, and compare the two"
        )
    alone = variation.spec.model.model_copy(update={"others": []})
    try:
        check_pairings(variation.spec.model_copy(update={"model": alone}))
    except BadSpec as error:
        raise BadInput(f"variant {variation.name}: {error}") from None


def check_pairings(spec: Spec) -> None:
    video = is_video_source(spec.data.source)
    problems, source = {}, Path(spec.data.source)
    if not video and source.name in ("videos", "features") and is_video_source(str(source.parent)):
        raise BadSpec({"data.source": f"is one part of a set of videos; give {source.parent}"})
    for name in spec.model_names + spec.search.rivals:
        if video != (name in (*VIDEO_MODELS, TCN)) and ".py:" not in name:
            kind, way_out = ("videos", "tcn or x3d_m") if video else ("images", "resnet18")
            problems["model.name" if name in spec.model_names else "search.rivals"] = (
                f"{Path(name).name} does not take {kind}, which {spec.data.source} holds; "
                f"choose a model such as {way_out}, or other data"
            )
        if spec.model.weights == "pretrained" and not (has_pretrained(name) or name == TCN):
            problems["model.weights"] = f"{name} has no pretrained weights; use none or a file"
    if not spec.model_names:
        for key in ("name", "weights", "activations"):
            if getattr(spec.model, key) != getattr(Model(), key):
                problems[f"model.{key}"] = (
                    "has no effect, as a search for blocks trains networks of its own from "
                    'scratch; remove it, or set search.space = "activations"'
                )
        if spec.train.freeze:
            problems["train.freeze"] = "needs a known network, but a search for blocks has none"
    if not video and spec.phases != Spec().phases:
        problems["phases"] = f"is for video, but {spec.data.source} has no videos/ folder"
    if spec.kind == "search" and spec.data.folds:
        problems["data.folds"] = (
            "is for studies: a search would choose networks on data that other folds test; "
            "search on one split, then export a pick and study it with folds"
        )
    if spec.kind == "search" and not spec.train.epochs:
        problems["train.epochs"] = "0 is for studies, as a search ranks by training; raise it"
    if video and spec.runtime == INT8:
        problems["runtime"] = (
            f'int8 is for images, but {spec.data.source} holds video; use "onnxruntime"'
        )
    if not video and spec.model.backbone:
        problems["model.backbone"] = f"is for video, but {spec.data.source} holds images"
    if problems := problems | _temporal_problems(spec):
        raise BadSpec(problems)


def _temporal_problems(spec: Spec) -> dict[str, str]:
    source, problems = spec.data.source, {}
    others = [name for name in spec.model_names + spec.search.rivals if not spec.is_temporal(name)]
    if spec.reads_features and not holds(source, "features"):
        problems["model.backbone"] = f"none reads features/, which {source} lacks; name a backbone"
    elif spec.reads_features and others:
        problems["model.name" if others[0] in spec.model_names else "search.rivals"] = (
            f"{Path(others[0]).name} takes pictures, but the data is {source}/features; choose "
            f"{TCN} or a temporal network of your own"
        )
    elif holds(source, "features") and not (spec.reads_features or holds(source, "videos")):
        problems["model.backbone"] = f"needs videos, but {source} has only features/; leave it out"
    if spec.phases.online and (spec.train.test_stretch or 1) > 1:
        problems["train.test_stretch"] = "reads later frames, which phases.online rules out; use 1"
    if spec.train.batch_size == 1 and (others or not spec.model_names):
        problems["train.batch_size"] = "should be at least 2, except for a temporal network"
    return problems
