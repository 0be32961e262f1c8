"""What all sections of a spec share."""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from engine.base.errors import suggest
from engine.genomes.activations import ACTIVATIONS, canonical, is_custom
from engine.spec.paths import require_file
from engine.spec.sizes import earlier_fit

Item = TypeVar("Item")


class Section(BaseModel):
    """A table of a spec. A field whose default is None is chosen by hsx; `"auto"` asks for that."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_auto(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        automatic = {name for name, field in cls.model_fields.items() if field.default is None}
        return {
            key: value for key, value in given.items() if not (key in automatic and value == "auto")
        }

    @model_validator(mode="wrap")
    @classmethod
    def _keep_stored_settings(cls, given: Any, validate: Any, info: ValidationInfo) -> Any:
        """A stored spec opens even if it breaks today's rules. Its context lists what does."""
        outdated = (info.context or {}).get("outdated")
        if outdated is not None:
            given = _with_earlier_fit(given)
        try:
            return validate(given)
        except ValidationError as error:
            problems = error.errors()
            if outdated is None or any(x["type"].endswith(("_type", "_parsing")) for x in problems):
                raise
        outdated += [".".join(map(str, x["loc"])) or x["msg"] for x in problems]
        known = {name: value for name, value in given.items() if name in cls.model_fields}
        for name, value in known.items():
            if isinstance(default := cls.model_fields[name].default, Section):
                known[name] = default.model_validate(value, context=info.context)
        return cls.model_construct(**known)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_a_number(cls, given: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[info.field_name or ""] if isinstance(given, bool) else None
        if field and field.annotation in (int, float, int | None, float | None):
            raise ValueError(f"should be a number, not {str(given).lower()}")
        return given


def _with_earlier_fit(stored: Any) -> Any:
    """A whole stored spec without `data.fit` must resume, predict and repeat as it trained."""
    match stored:
        case {"data": dict(data), "phases": {"fps": fps}}:
            return stored | {"data": {"fit": earlier_fit(video=fps is not None)} | data}
    return stored


def setting(
    default: Any,
    help: str,
    *,
    choices: Collection[str] = (),
    path: bool = False,
    basic: bool = False,
    **bounds: Any,
) -> Any:
    """Declare a field.

    `choices` are the names that forms offer for a field that is not a `Literal`. With `path`, any
    other value is a path, relative to the spec's file. Forms show `basic` fields up front.
    """
    extra: dict[str, Any] = {"choices": list(choices), "path": path, "basic": basic}
    return Field(default, description=help, json_schema_extra=extra, **bounds)


def checks_files(info: ValidationInfo) -> bool:
    """True for a spec about to run. A stored spec must open where its files do not exist."""
    return bool(info.context and info.context.get("check_files"))


def one_of(what: str, names: Collection[str]) -> Callable[[str], str]:
    """A validator that takes any of `names`, in any case."""

    def validate(value: str) -> str:
        for name in names:
            if name.lower() == value.lower():
                return name
        raise ValueError(f"unknown {what} '{value}'; {suggest(value, names)}")

    return validate


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _without_repeats(values: Sequence[Item]) -> list[Item]:
    return list(dict.fromkeys(values))


def _activation(spelling: str, info: ValidationInfo) -> str:
    name = canonical(spelling)
    if is_custom(name) and checks_files(info):
        require_file(name)
    return name


Several = Annotated[list[Item], BeforeValidator(_listed), AfterValidator(_without_repeats)]
"""A list without repeats. One bare value counts as a list of one."""

ActivationName = Annotated[str, AfterValidator(_activation)]
ACTIVATION_NAMES = tuple(ACTIVATIONS)
