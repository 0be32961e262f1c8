"""The spec's fields as a flat list, for forms, `--set`, comments and the reference page."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from engine.spec.base import Section
from engine.spec.recipe import TEMPORAL_SETTINGS
from engine.spec.sections import Spec

STUDY_TABLES = ("vary", "tune", "labels", "variants")
VERDICT_KEYS = ("seeds", "max_seeds", "margin")
"""These bear on a study, and on a search that has rivals."""
STUDY_KEYS = ("against", "reuse", *STUDY_TABLES,
              "model.others", "model.add", "model.add_pairs")  # fmt: skip


@dataclass(frozen=True)
class Setting:
    key: str
    """Dotted, as `--set` takes it: `train.epochs`."""
    type: type
    """The type of one value: bool, int, float, str or dict."""
    several: bool
    default: Any
    help: str
    choices: tuple[str, ...]
    closed: bool
    """Whether `choices` are the only values."""
    path: bool
    basic: bool

    @property
    def section(self) -> str:
        return self.key.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    def value_in(self, spec: Spec) -> Any:
        return reduce(getattr, self.key.split("."), spec)

    def applies(self, kind: str, *, video: bool, rivals: bool = False) -> bool:
        """Whether the setting has any bearing on a run of this kind."""
        top = self.key.partition(".")[0]
        if top in ("phases", "tcn") or self.name in ("backbone", *TEMPORAL_SETTINGS):
            return video
        if top == "search":
            return kind == "search"
        if self.key in VERDICT_KEYS:
            return kind == "study" or rivals
        if top == "swap" or self.key in STUDY_KEYS:
            return kind == "study"
        return True

    def applies_to(self, spec: Spec) -> bool:
        return self.applies(spec.kind, video=spec.is_video, rivals=bool(spec.search.rivals))


@cache
def settings() -> dict[str, Setting]:
    return {
        setting.key: setting
        for prefix, section in sections().items()
        for setting in _settings_of(section, prefix)
    }


@cache
def sections() -> dict[str, type[Section]]:
    """Every table of a spec by its dotted name; the top one is named by the empty string."""
    return dict(_sections_in(Spec, ""))


def _sections_in(section: type[Section], key: str) -> Iterator[tuple[str, type[Section]]]:
    yield key, section
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _sections_in(type(field.default), f"{key}.{name}".lstrip("."))


def _settings_of(section: type[Section], prefix: str) -> Iterator[Setting]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            continue
        extra: Any = field.json_schema_extra
        one = _bare(field.annotation)
        several = get_origin(one) is list
        if several:
            one = _bare(get_args(one)[0])
        closed = get_origin(one) is Literal
        yield Setting(
            key=f"{prefix}.{name}".lstrip("."),
            type=str if closed else get_origin(one) or one,
            several=several,
            default=field.default,
            help=field.description or "",
            choices=get_args(one) if closed else tuple(extra["choices"]),
            closed=closed,
            path=extra["path"],
            basic=extra["basic"],
        )


def _bare(annotation: Any) -> Any:
    """The type without its validators and its `| None`."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation
